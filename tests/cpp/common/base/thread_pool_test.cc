#include "common/base/thread_pool.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>
#include <vector>

#include "common/base/workspace.h"

namespace kiln {
namespace {

bool runs_each_task_once(ThreadPool& pool, int count) {
  std::vector<int> calls(count);
  pool.run(count, [&](int64_t task, int) { ++calls[task]; });
  return calls == std::vector<int>(count, 1);
}

TEST(ThreadPool, RunsEachTaskOnceForCallersAtOnce) {
  ThreadPool pool(3);
  const auto client = [&] {
    for (int count = 0; count < 300; ++count) EXPECT_TRUE(runs_each_task_once(pool, count));
  };
  const std::jthread other(client);
  client();
}

TEST(ThreadPool, RethrowsAndStaysUsable) {
  ThreadPool pool(2);
  EXPECT_THROW(pool.run(50, [](int64_t task, int) { task == 40 ? fail("no") : void(); }), Error);
  EXPECT_TRUE(runs_each_task_once(pool, 50));
}

TEST(ThreadPool, WorksInAForkedChild) {
  ThreadPool pool(2);
  ASSERT_TRUE(runs_each_task_once(pool, 10));
  const pid_t child = fork();
  if (child == 0) _exit(runs_each_task_once(pool, 1000) ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(Workspace, RangesCoverTheCountAndStartOnTheGrain) {
  ThreadPool pool(3);
  Workspace work(pool);
  for (int count = 0; count < 200; ++count) {
    std::vector<int> calls(count);
    work.parallel_ranges(count, 7, [&](int64_t begin, int64_t end, int) {
      EXPECT_EQ(begin % 7, 0);
      for (int64_t i = begin; i < end; ++i) ++calls[i];
    });
    EXPECT_EQ(calls, std::vector<int>(count, 1));
  }
}

TEST(Workspace, ReusesScratchOnceItHasGrown) {
  ThreadPool pool(1);
  Workspace work(pool);
  const auto use = [&] {
    const std::pair taken(work.scratch<float>(100), work.scratch<float>(1000));
    work.release_scratch();
    return taken;
  };
  use();
  EXPECT_EQ(use(), use());
}

}  // namespace
}  // namespace kiln
