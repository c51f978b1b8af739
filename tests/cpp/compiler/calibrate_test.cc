#include "compiler/quantize/calibrate.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "kiln/error.h"

namespace kiln {
namespace {

/// A million values that thin out as exp(-|x|), and one at each end of the range.
TensorProfile laplace(float min, float max, int bins = 1024) {
  TensorProfile tensor{min, max};
  const double width = (max - min) / bins;
  for (int bin = 0; bin < bins; ++bin) {
    const double x = min + (bin + 0.5) * width;
    tensor.histogram.push_back(std::llround(1e6 * width * std::exp(-std::abs(x))));
  }
  ++tensor.histogram.front();
  ++tensor.histogram.back();
  return tensor;
}

/// By rounding the middle of each quarter of each bin.
double squared_error(const TensorProfile& tensor, CalibratedRange range) {
  const double step = (range.max - range.min) / 255.0;
  const size_t parts = 4 * tensor.histogram.size();
  double sum = 0;
  for (size_t part = 0; part < parts; ++part) {
    const double x = tensor.min + (part + 0.5) * (tensor.max - tensor.min) / parts;
    const double rounded = std::clamp<double>(std::round(x / step) * step, range.min, range.max);
    sum += tensor.histogram[part / 4] * (x - rounded) * (x - rounded);
  }
  return sum;
}

TEST(Calibrate, MinMaxIncludesZero) {
  const CalibratedRange range = calibrate(laplace(2, 9), {.calibration = Calibration::kMinMax});
  EXPECT_EQ(range.min, 0);
  EXPECT_EQ(range.max, 9);
}

TEST(Calibrate, PercentileCountsZerosToo) {
  TensorProfile tensor{0, 100, std::vector<int64_t>(100, 1)};
  const QuantizeOptions options{.calibration = Calibration::kPercentile, .percentile = 90};
  EXPECT_EQ(calibrate(tensor, options).max, 90);
  tensor.zeros = 100;
  EXPECT_EQ(calibrate(tensor, options).max, 80);
}

TEST(Calibrate, LeastErrorMatchesATrialOfEveryRange) {
  const TensorProfile tensor = laplace(-20, 40);
  double least = squared_error(tensor, {-20, 40});
  for (int min = -20; min < 0; ++min) {
    for (int max = 1; max <= 40; ++max) {
      least = std::min(least, squared_error(tensor, {1.0F * min, 1.0F * max}));
    }
  }
  const double found = squared_error(tensor, calibrate(tensor, {}));
  EXPECT_LT(found, 1.03 * least);
  EXPECT_LT(found, 0.5 * squared_error(tensor, {-20, 40}));
}

TEST(Calibrate, SixteenBitsLeaveNothingWorthClipping) {
  for (const Calibration method : {Calibration::kKl, Calibration::kLeastError}) {
    EXPECT_EQ(calibrate(laplace(0, 40), {.precision = DType::kInt16, .calibration = method}).max,
              40);
  }
}

TEST(Calibrate, SymmetricRangesClipBothEndsAlike) {
  for (const Calibration method : {Calibration::kKl, Calibration::kLeastError}) {
    const CalibratedRange range =
        calibrate(laplace(-35, 40), {.schema = Schema::kSymmetric, .calibration = method});
    EXPECT_FLOAT_EQ(range.min, -range.max);
    EXPECT_GT(range.max, 5);
    EXPECT_LT(range.max, 30);
  }
}

TEST(Calibrate, KlDropsAnOutlierButKeepsAnEvenSpread) {
  const QuantizeOptions options{.calibration = Calibration::kKl};
  const CalibratedRange range = calibrate(laplace(0, 40), options);
  EXPECT_LT(range.min, 0.1);
  EXPECT_GT(range.max, 5);
  EXPECT_LT(range.max, 25);
  EXPECT_EQ(calibrate({0, 40, std::vector<int64_t>(1024, 50)}, options).max, 40);
  EXPECT_EQ(calibrate(laplace(0, 40, 254), options).max, 40);
}

TEST(Calibrate, AHistogramThatSaysNothingGivesTheWholeRange) {
  for (const TensorProfile& tensor :
       {TensorProfile{-1, 3}, TensorProfile{-1, 3, {0, 0}}, TensorProfile{3, 3, {5, 0}}}) {
    EXPECT_EQ(calibrate(tensor, {}).max, 3);
  }
}

}  // namespace
}  // namespace kiln
