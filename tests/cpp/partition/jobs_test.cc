#include "compiler/jobs.h"

#include <gtest/gtest.h>

#include <atomic>
#include <latch>

#include "base/error.h"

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

}  // namespace
}  // namespace kiln
