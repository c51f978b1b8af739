#include <gtest/gtest.h>

#include "runtime/serving/statistics.h"

namespace kiln::serving {
namespace {

using std::chrono::nanoseconds;

TEST(LatencyHistogram, PercentilesAreWithinTwoPercentAtEveryScale) {
  for (int64_t step = 1; step < 100'000'000'000; step = step * 3 + 1) {
    LatencyHistogram histogram;
    for (int i = 1; i <= 1000; ++i) histogram.add(nanoseconds(i * step));
    const Latency latency = histogram.summary();
    EXPECT_NEAR(latency.p50.count(), 500 * step, 10 * step);
    EXPECT_NEAR(latency.p90.count(), 900 * step, 18 * step);
    EXPECT_NEAR(latency.p99.count(), 990 * step, 19 * step);
    EXPECT_EQ(latency.mean.count(), 1001 * step / 2);
    EXPECT_EQ(latency.max.count(), 1000 * step);
  }
}

TEST(LatencyHistogram, TakesAnyDuration) {
  LatencyHistogram histogram;
  histogram.add(nanoseconds(-1));
  histogram.add(nanoseconds::max());
  EXPECT_EQ(histogram.summary().p50, nanoseconds(0));
  EXPECT_EQ(histogram.summary().max, nanoseconds::max());
}

}  // namespace
}  // namespace kiln::serving
