#include "compiler/quantize/schema.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "common/base/dtype.h"

namespace kiln {
namespace {

/// For a tensor of zeros, which any scale would hold.
constexpr float kScaleOfZeros = 0.1F;

struct RealRange {
  double min;
  double max;
};

RealRange levels_of(DType dtype) {
  if (dtype == DType::kInt32) return {-kLargestBias, kLargestBias - 1};
  const IntegerLimits limits = integer_limits(dtype);
  return {static_cast<double>(limits.min), static_cast<double>(limits.max)};
}

float usable(double scale) {
  const auto narrow = static_cast<float>(scale);
  return std::isnormal(narrow) ? narrow : kScaleOfZeros;
}

QuantGrid asymmetric(RealRange real, RealRange levels) {
  const double exact = (real.max - real.min) / (levels.max - levels.min);
  if (std::abs(real.min + real.max) <= std::numeric_limits<float>::epsilon()) {
    return {usable(exact), 0};
  }
  // Both ends give the same offset, and the one with the smaller terms gives it more precisely.
  const double below = real.min / exact;
  const double above = real.max / exact;
  const double offset =
      above + levels.max <= -below - levels.min ? levels.max - above : levels.min - below;
  return {usable(exact),
          static_cast<int32_t>(std::clamp(std::round(offset), levels.min, levels.max))};
}

}  // namespace

QuantGrid choose_grid(float min, float max, Schema schema, DType dtype) {
  const RealRange real{std::min(min, 0.0F), std::max(max, 0.0F)};
  const RealRange levels = levels_of(dtype);
  if (schema == Schema::kAsymmetric) return asymmetric(real, levels);
  if (schema == Schema::kSymmetricWithUint8 && real.min == 0) {
    return {usable(real.max / (levels.max - levels.min)), static_cast<int32_t>(levels.min)};
  }
  const float scale = usable(std::max(real.min / levels.min, real.max / levels.max));
  return {schema == Schema::kSymmetricWithPower2Scale ? power_of_two_above(scale) : scale, 0};
}

float power_of_two_above(float scale) {
  int exponent = 0;
  const float fraction = std::frexp(scale, &exponent);
  return fraction == 0.5F ? scale : std::ldexp(1.0F, exponent);
}

}  // namespace kiln
