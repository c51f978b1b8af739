#include "base/interrupt.h"

#include <gtest/gtest.h>

#include <exception>
#include <latch>
#include <thread>

#include "compiler/jobs.h"

namespace kiln {
namespace {

struct CtrlC : std::exception {};

TEST(Interrupt, OnlyTheInnermostScopeOfTheThreadCounts) {
  const InterruptScope outer([] { throw CtrlC(); });
  {
    const InterruptScope inner(nullptr);
    EXPECT_NO_THROW(poll_interrupt());
  }
  std::jthread([] { EXPECT_NO_THROW(poll_interrupt()); }).join();
  EXPECT_THROW(poll_interrupt(), CtrlC);
}

TEST(Interrupt, ReachesTheJobsOfOtherThreads) {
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
