// Powers of floats. They are computed in double, because a logarithm's error is multiplied by the
// exponent, and because models count on a power such as 2^3 being exact.

#if defined(KILN_POWER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KILN_POWER_INL_H
#undef KILN_POWER_INL_H
#else
#define KILN_POWER_INL_H
#endif

#include <cmath>
#include <numbers>

#include "kernels/cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace power_detail {

using DoubleTag = hn::ScalableTag<double>;
using BitsTag = hn::RebindToUnsigned<DoubleTag>;
using Doubles = hn::Vec<DoubleTag>;

inline constexpr int kMantissaBits = 52;
inline constexpr double kExponentBias = 1023;

HWY_INLINE Doubles wide(double value) { return hn::Set(DoubleTag(), value); }

/// For a positive, finite `x`.
HWY_INLINE Doubles log2(Doubles x) {
  // x = 2^n * m, with m between sqrt(1/2) and sqrt(2).
  const auto biased =
      hn::ShiftRight<kMantissaBits>(hn::BitCast(BitsTag(), hn::Mul(x, wide(std::numbers::sqrt2))));
  const Doubles n =
      hn::Sub(hn::Or(hn::BitCast(DoubleTag(), biased), wide(0x1p52)), wide(0x1p52 + kExponentBias));
  const Doubles power = hn::BitCast(DoubleTag(), hn::ShiftLeft<kMantissaBits>(biased));
  // ln m = 2 atanh(s), whose series is s + s^3 / 3 + s^5 / 5 + ...
  const Doubles s = hn::Div(hn::Sub(x, power), hn::Add(x, power));
  const Doubles square = hn::Mul(s, s);
  Doubles series = wide(2 * std::numbers::log2e / 13);
  HWY_UNROLL(8)
  for (int term = 11; term > 0; term -= 2)
    series = hn::MulAdd(series, square, wide(2 * std::numbers::log2e / term));
  return hn::MulAdd(series, s, n);
}

/// For |x| below 1000.
HWY_INLINE Doubles exp2(Doubles x) {
  constexpr double kRounder = 0x1.8p52 + kExponentBias;
  const Doubles rounded = hn::Add(x, wide(kRounder));
  const Doubles r = hn::Mul(hn::Sub(x, hn::Sub(rounded, wide(kRounder))), wide(std::numbers::ln2));
  double coefficient = 1.0 / 40320;
  Doubles series = wide(coefficient);
  HWY_UNROLL(8)
  for (int term = 8; term > 0; --term) series = hn::MulAdd(series, r, wide(coefficient *= term));
  return hn::Mul(
      series,
      hn::BitCast(DoubleTag(), hn::ShiftLeft<kMantissaBits>(hn::BitCast(BitsTag(), rounded))));
}

}  // namespace power_detail

inline constexpr int64_t kPowerBlock = 64;

/// Computes the first `count` powers. The other elements must be set too.
KILN_INTERLEAVE inline void raise_block(const float (&bases)[kPowerBlock],
                                        const float (&exponents)[kPowerBlock], int64_t count,
                                        float (&powers)[kPowerBlock]) {
  using namespace power_detail;
  const hn::Rebind<float, DoubleTag> narrow;
  constexpr int64_t kStep = hn::MaxLanes(DoubleTag());
  count = (count + kLanes - 1) / kLanes * kLanes;
  // Two loops, so that neither's chain of dependent operations is too long to overlap the next.
  double logs[kPowerBlock];
  for (int64_t i = 0; i < count; i += kStep) {
    const Doubles base = hn::PromoteTo(DoubleTag(), hn::LoadU(narrow, bases + i));
    const Doubles exponent = hn::PromoteTo(DoubleTag(), hn::LoadU(narrow, exponents + i));
    hn::StoreU(hn::Mul(log2(base), exponent), DoubleTag(), logs + i);
  }
  for (int64_t i = 0; i < count; i += kStep) {
    const Doubles bounded =
        hn::Min(hn::Max(hn::LoadU(DoubleTag(), logs + i), wide(-200)), wide(200));
    hn::StoreU(hn::DemoteTo(narrow, exp2(bounded)), narrow, powers + i);
  }

  // The C library takes bases that are not positive, and anything that is not finite.
  constexpr float kLargest = std::numeric_limits<float>::max();
  for (int64_t i = 0; i < count; i += kLanes) {
    const Floats base = load(bases + i);
    const Floats size = hn::Add(hn::Add(base, hn::Abs(load(exponents + i))), load(powers + i));
    if (hn::AllTrue(FloatTag(), hn::And(hn::Gt(base, zeros()), hn::Lt(size, splat(kLargest)))))
      continue;
    for (int64_t j = i; j < i + kLanes; ++j) {
      const bool is_usual =
          bases[j] > 0 && bases[j] + std::abs(exponents[j]) + powers[j] < kLargest;
      if (!is_usual) powers[j] = std::pow(bases[j], exponents[j]);
    }
  }
}

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
