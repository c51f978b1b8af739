// Vector transcendental functions. Each is good to a few ulp unless it says otherwise, and gives
// NaN for NaN. The coefficients come from scripts/fit_polynomials.py.

#if defined(KILN_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KILN_MATH_INL_H
#undef KILN_MATH_INL_H
#else
#define KILN_MATH_INL_H
#endif

#include "kernels/cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace math_detail {

inline constexpr int kMantissaBits = 23;
inline constexpr float kLog2E = 1.44269504f;
/// ln 2 in two parts. The first is short, so that its product with an exponent is exact.
inline constexpr float kLn2High = 0.693145751953125f;
inline constexpr float kLn2Low = 1.42860682e-6f;
/// Adding this rounds a small number to an integer, and leaves it, plus float's exponent bias, in
/// the low bits of the sum.
inline constexpr float kRounder = 0x1.8p23f + 127;

/// Lowest power first.
template <class... Higher>
HWY_INLINE Floats polynomial(Floats x, float lowest, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return splat(lowest);
  } else {
    return hn::MulAdd(polynomial(x, higher...), x, splat(lowest));
  }
}

/// 2^n, given n + kRounder. It is zero for n = -127 and infinite for n = 128.
HWY_INLINE Floats power_of_two(Floats rounded) {
  return hn::BitCast(FloatTag(), hn::ShiftLeft<kMantissaBits>(hn::BitCast(IntTag(), rounded)));
}

/// x = n ln 2 + remainder, for the nearest integer n.
struct Reduced {
  Floats rounded;  ///< n + kRounder
  Floats n;
  Floats remainder;
};

HWY_INLINE Reduced reduce_by_ln2(Floats x) {
  const Floats rounded = hn::MulAdd(x, splat(kLog2E), splat(kRounder));
  const Floats n = hn::Sub(rounded, splat(kRounder));
  return {rounded, n, hn::NegMulAdd(n, splat(kLn2Low), hn::NegMulAdd(n, splat(kLn2High), x))};
}

/// For |r| <= ln(2) / 2.
HWY_INLINE Floats exp_near_zero(Floats r) {
  return polynomial(r, 1.0f, 0.9999997f, 0.4999915f, 0.16667649f, 0.041897837f, 0.008289579f);
}

/// v * 2^n, for n from -126 to 127, also given as n + kRounder.
HWY_INLINE Floats scale(Floats v, [[maybe_unused]] Floats n, [[maybe_unused]] Floats rounded) {
#if HWY_TARGET == HWY_AVX3
  return Floats{_mm512_maskz_scalef_ps(0xFFFF, v.raw, n.raw)};
#else
  return hn::Mul(v, power_of_two(rounded));
#endif
}

/// For x from -88 to 88.
HWY_INLINE Floats expm1_in_range(Floats x) {
  const auto [rounded, n, r] = reduce_by_ln2(x);
  const Floats rest = polynomial(r, 0.5f, 0.16666545f, 0.041666403f, 0.008366398f, 0.0013940651f);
  const Floats power = power_of_two(rounded);
  return hn::MulAdd(hn::MulAdd(hn::Mul(rest, r), r, r), power, hn::Sub(power, splat(1)));
}

/// 1 + exp(x), for x from -88 to 89. It is infinite above 88.4.
HWY_INLINE Floats one_plus_exp(Floats x) {
  const Reduced reduced = reduce_by_ln2(x);
  return hn::MulAdd(exp_near_zero(reduced.remainder), power_of_two(reduced.rounded), splat(1));
}

/// sin(x - turns * pi), negated where `odd_if` has its lowest bit set. The difference must lie
/// within pi / 2, and `turns` be a multiple of a half below 2^14.
HWY_INLINE Floats sine_less_turns(Floats x, Floats turns, Floats odd_if) {
  // Pi in four parts. The first three are short, so that their products with `turns` are exact.
  for (const float part : {0x1.92p1f, 0x1.fbp-11f, 0x1.51p-21f, 1.2154201e-10f}) {
    x = hn::NegMulAdd(turns, splat(part), x);
  }
  const Floats square = hn::Mul(x, x);
  const Floats rest = polynomial(square, -0.16666667f, 0.0083333505f, -0.00019843093f,
                                 2.762705e-06f, -2.5502596e-08f);
  const Floats sine = clamp(hn::MulAdd(hn::Mul(rest, square), x, x), splat(-1), splat(1));
  return hn::Xor(sine, hn::BitCast(FloatTag(), hn::ShiftLeft<31>(hn::BitCast(IntTag(), odd_if))));
}

inline constexpr float kInversePi = 0.318309886f;
/// Adding this rounds a small number to an integer, whose parity is the lowest bit of the sum.
inline constexpr float kEvenRounder = 0x1.8p23f;

}  // namespace math_detail

/// The largest magnitude that `sin` and `cos` take.
inline constexpr float kMaxAngle = 30000;

HWY_INLINE Floats sin(Floats x) {
  using namespace math_detail;
  const Floats rounded = hn::MulAdd(hn::Abs(x), splat(kInversePi), splat(kEvenRounder));
  const Floats sine = sine_less_turns(hn::Abs(x), hn::Sub(rounded, splat(kEvenRounder)), rounded);
  return hn::Xor(sine, hn::And(x, hn::SignBit(FloatTag())));
}

HWY_INLINE Floats cos(Floats x) {
  using namespace math_detail;
  const Floats rounded =
      hn::Add(hn::MulAdd(x, splat(kInversePi), splat(0.5f)), splat(kEvenRounder));
  const Floats cosine =
      sine_less_turns(x, hn::Sub(hn::Sub(rounded, splat(kEvenRounder)), splat(0.5f)), rounded);
  // The polynomial may fall a bit short of 1, which models count on for a position of 0.
  return hn::IfThenElse(hn::Eq(x, zeros()), splat(1), cosine);
}

HWY_INLINE Floats exp(Floats x) {
  using namespace math_detail;
  const auto [rounded, n, r] = reduce_by_ln2(clamp(x, splat(-105), splat(89)));
  // 2^n may be out of range while the result is not, so it is applied in two halves.
  const Floats half = hn::MulAdd(n, splat(0.5f), splat(kRounder));
  const Floats other_half = hn::Add(hn::Sub(rounded, half), splat(kRounder));
  return hn::Mul(hn::Mul(exp_near_zero(r), power_of_two(half)), power_of_two(other_half));
}

/// exp(x) for x <= 0, but zero for x < `cutoff`, which is at least -87. Never subnormal, because
/// arithmetic on those is a hundred times slower on Intel processors.
HWY_INLINE Floats exp_or_zero(Floats x, float cutoff = -87) {
  using namespace math_detail;
  const auto negligible = hn::Lt(x, splat(cutoff));
  const auto [rounded, n, r] = reduce_by_ln2(at_least(x, splat(cutoff)));
  return hn::IfThenZeroElse(negligible, scale(exp_near_zero(r), n, rounded));
}

HWY_INLINE Floats expm1(Floats x) {
  const Floats y = math_detail::expm1_in_range(clamp(x, splat(-88), splat(88)));
  const auto is_large = hn::Gt(x, splat(88));
  if (HWY_UNLIKELY(!hn::AllFalse(FloatTag(), is_large))) return hn::IfThenElse(is_large, exp(x), y);
  return hn::CopySign(y, x);
}

HWY_INLINE Floats log(Floats x) {
  using namespace math_detail;
  const auto subnormal = hn::Lt(x, splat(0x1p-126f));
  const Floats normal = hn::Mul(x, hn::IfThenElse(subnormal, splat(0x1p23f), splat(1)));
  // normal = 2^exponent * (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
  const Ints bits = hn::BitCast(IntTag(), hn::Abs(normal));
  const Ints exponent =
      hn::ShiftRight<kMantissaBits>(hn::Sub(bits, hn::BitCast(IntTag(), splat(0.70710678f))));
  const Ints mantissa = hn::Sub(bits, hn::ShiftLeft<kMantissaBits>(exponent));
  const Floats f = hn::Sub(hn::BitCast(FloatTag(), mantissa), splat(1));
  const Floats n =
      hn::Sub(hn::ConvertTo(FloatTag(), exponent), hn::IfThenElseZero(subnormal, splat(23)));
  const Floats rest = polynomial(f, -0.49999982f, 0.3333393f, -0.25002635f, 0.19963586f,
                                 -0.16550948f, 0.14882082f, -0.14431457f, 0.08988619f);
  Floats y = hn::Add(hn::MulAdd(hn::Mul(f, f), rest, hn::Mul(n, splat(kLn2Low))), f);
  y = hn::MulAdd(n, splat(kLn2High), y);
  y = hn::IfThenElse(hn::Lt(x, splat(kInfinity)), y, x);
  y = hn::IfThenElse(hn::Eq(x, zeros()), splat(-kInfinity), y);
  return hn::IfThenElse(hn::Lt(x, zeros()), hn::NaN(FloatTag()), y);
}

HWY_INLINE Floats tanh(Floats x) {
  const Floats a = at_most(hn::Abs(x), splat(10));
  const Floats e = math_detail::expm1_in_range(hn::Add(a, a));
  return hn::CopySignToAbs(hn::Div(e, hn::Add(e, splat(2))), x);
}

/// As -expm1(log(erfc(|x|))), which is accurate near zero and near one with a single polynomial.
HWY_INLINE Floats erf(Floats x) {
  using namespace math_detail;
  const Floats a = at_most(hn::Abs(x), splat(4));
  const Floats slope =
      polynomial(a, -1.1283792f, -0.63661504f, -0.102832586f, 0.019404346f, -0.00038282818f,
                 -0.0010532368f, 0.00026198963f, -4.7505105e-06f, -4.280193e-06f);
  return hn::CopySign(expm1_in_range(hn::Mul(a, slope)), x);
}

/// Zero where the result would be subnormal.
HWY_INLINE Floats sigmoid(Floats x) {
  return hn::Div(splat(1), math_detail::one_plus_exp(clamp(hn::Neg(x), splat(-80), splat(89))));
}

/// Zero below -88.4.
HWY_INLINE Floats silu(Floats x) {
  x = at_least(x, splat(-89));
  return hn::Div(x, math_detail::one_plus_exp(hn::Neg(hn::Min(x, splat(80)))));
}

/// Zero below -87.
HWY_INLINE Floats softplus(Floats x) {
  const Floats u = exp_or_zero(hn::Neg(hn::Abs(x)));
  const Floats log1p_over_u = math_detail::polynomial(
      u, 1.0f, -0.4999994f, 0.3333076f, -0.24961342f, 0.19710182f, -0.15399258f, 0.10756377f,
      -0.058424562f, 0.020614207f, -0.0034102488f);
  return hn::MulAdd(u, log1p_over_u, at_least(x, zeros()));
}

/// As max(x, 0) - |x| Q(|x|), where the logarithm of the normal distribution's tail Q is close to a
/// polynomial. For negative x the error is absolute, about 1e-7.
HWY_INLINE Floats gelu(Floats x) {
  using namespace math_detail;
  const Floats a = hn::IfThenElseZero(hn::Lt(hn::Abs(x), splat(6)), hn::Abs(x));
  // 2 Q(a) = 2^(a * slope) = 2^(n + f)
  const Floats slope = polynomial(a, -1.1511117f, -0.45913583f, -0.05275397f, 0.0074786646f,
                                  -0.0004800627f, -3.6030884e-05f, 6.45237e-06f);
  const Floats rounded = hn::MulAdd(a, slope, splat(kRounder));
  const Floats n = hn::Sub(rounded, splat(kRounder));
  const Floats f = hn::MulSub(a, slope, n);
  const Floats half_exp2 = polynomial(f, 0.5f, 0.693147f / 2, 0.24022247f / 2, 0.055507112f / 2,
                                      0.009671294f / 2, 0.0013269406f / 2);
  return hn::NegMulAdd(a, scale(half_exp2, n, rounded), at_least(x, zeros()));
}

/// As x * sigmoid(2u), where u is the argument of tanh. For negative x the error is absolute.
HWY_INLINE Floats gelu_tanh(Floats x) {
  constexpr float kLinear = -1.59576912f;  // -2 sqrt(2 / pi)
  // At this bound the denominator has just become infinite, so the result is zero.
  x = at_least(x, splat(-10.06f));
  const Floats c = hn::Min(x, splat(9));
  const Floats slope = hn::MulAdd(hn::Mul(c, c), splat(kLinear * 0.044715f), splat(kLinear));
  return hn::Div(x, math_detail::one_plus_exp(hn::Mul(c, slope)));
}

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
