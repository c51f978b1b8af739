#include "runtime/serving/request_queue.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace kiln::serving {
namespace {

TEST(RunCosts, FindsTheFixedPartThroughNoiseAndForgetsOldRuns) {
  std::minstd_rand generator(1);
  RunCosts costs;
  for (const double fixed : {40.0, 5.0}) {
    for (int run = 0; run < 2000; ++run) {
      const double volume = 10 + generator() % 200, noise = 0.98 + generator() % 41 * 1e-3;
      costs.add(volume, (fixed + volume) * 1e-4 * noise);
    }
    EXPECT_NEAR(costs.fixed_volume(), fixed, 1);
  }
}

TEST(RunCosts, DrawsNoLineThroughFewRunsOrLikeOnes) {
  RunCosts few, alike;
  for (int run = 1; run < 5; ++run) few.add(run, run);
  for (int run = 0; run < 100; ++run) alike.add(100 + run % 2, 1 + run % 2);
  EXPECT_TRUE(std::isinf(few.fixed_volume()));
  EXPECT_TRUE(std::isinf(alike.fixed_volume()));
}

TEST(RequestQueue, PadsOnlyWhileThatIsCheaperThanAnotherRun) {
  RequestQueue queue(8, {});
  const auto first_batch_of = [&](std::initializer_list<int64_t> lengths) {
    for (const int64_t length : lengths) {
      auto request = std::make_shared<Request>();
      request->batch = {.rows = 1, .lengths = {length}};
      queue.push(std::move(request));
    }
    Job job = queue.take(TimePoint::max()).job;
    queue.remove_all();
    return job;
  };
  EXPECT_EQ(first_batch_of({100, 90, 97}).size(), 3);
  for (int length = 10; length < 50; ++length) {
    queue.record(first_batch_of({length}), std::chrono::milliseconds(5 + length));
  }
  EXPECT_EQ(first_batch_of({100, 90, 97}).size(), 2);
  // A longer request pads all those before it.
  EXPECT_EQ(first_batch_of({100, 100, 103}).size(), 2);
  EXPECT_EQ(first_batch_of({100, 100, 102}).size(), 3);
}

}  // namespace
}  // namespace kiln::serving
