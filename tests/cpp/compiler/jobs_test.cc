#include "compiler/driver/jobs.h"

#include <gtest/gtest.h>

#include <atomic>
#include <exception>
#include <latch>
#include <thread>

#include "common/base/error.h"
#include "common/base/interrupt.h"

namespace kiln {
namespace {

TEST(Jobs, RunAtOnceAndReportEveryError) {
  std::latch together(2);
  std::atomic<int> ended = 0;
  try {
    run_jobs({"a", "b", "c", "d"}, 2, [&](int index) {
      if (index < 2) together.arrive_and_wait();
      ++ended;
      if (index % 2 == 0) fail("fault {}", index);
    });
    FAIL();
  } catch (const Error& error) {
    EXPECT_STREQ(error.what(), "a: fault 0\nc: fault 2");
  }
  EXPECT_EQ(ended, 4);
}

TEST(Jobs, AnInterruptReachesThoseOfOtherThreads) {
  struct CtrlC : std::exception {};
  const std::thread::id caller = std::this_thread::get_id();
  const InterruptScope scope([] { throw CtrlC(); });
  for (const bool caller_is_busy : {false, true}) {
    std::latch together(2);
    const auto job = [&](int /*index*/) {
      together.arrive_and_wait();
      const bool is_endless = caller_is_busy || std::this_thread::get_id() != caller;
      if (!is_endless) return;
      while (true) poll_interrupt();
    };
    EXPECT_THROW(run_jobs({"a", "b"}, 2, job), CtrlC);
  }
}

}  // namespace
}  // namespace kiln
