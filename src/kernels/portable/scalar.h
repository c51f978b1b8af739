#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "common/op_defs/elementwise_program.h"

// Arithmetic on single elements, with a defined result for all of them.

namespace kiln::portable {

/// For any type: only a float can be.
template <class T>
bool is_nan(const T& x) {
  if constexpr (std::is_floating_point_v<T>) return std::isnan(x);
  return false;
}

/// What a long sum or product of `T` is kept in: floats lose little, and integers wrap around.
template <class T>
using Accumulator = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;

template <class T>
constexpr bool is_negative(T x) {
  if constexpr (std::is_signed_v<T>) return x < 0;
  return false;
}

/// A negative exponent gives the quotient, rounded toward zero.
template <class T>
T integer_power(T base, T exponent) {
  if (is_negative(exponent) && base != 1 && base != T(-1)) return 0;
  uint64_t result = 1;
  uint64_t square = base;
  for (uint64_t bits = exponent; bits != 0; bits >>= 1, square *= square) {
    if ((bits & 1) != 0) result *= square;
  }
  return result;
}

template <class T>
T remainder_toward_zero(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::fmod(a, b);
  } else {
    return b == 0 || (is_negative(b) && b == T(-1)) ? 0 : a % b;
  }
}

/// `T` is float, double, int64_t or uint64_t. A comparison gives 0 or 1.
template <BinaryFn fn, class T>
T apply(T a, T b) {
  using enum BinaryFn;
  constexpr bool kFloat = std::is_floating_point_v<T>;
  using Wrapping = std::conditional_t<kFloat, T, uint64_t>;
  const auto x = static_cast<Wrapping>(a);
  const auto y = static_cast<Wrapping>(b);

  if constexpr (fn == kAdd) return x + y;
  if constexpr (fn == kSub) return x - y;
  if constexpr (fn == kMul) return x * y;
  if constexpr (fn == kMax) return a > b || is_nan(a) ? a : b;
  if constexpr (fn == kMin) return a < b || is_nan(a) ? a : b;
  if constexpr (fn == kLeakyRelu) return is_negative(a) ? x * y : x;
  if constexpr (fn == kRem) return remainder_toward_zero(a, b);
  if constexpr (fn == kMod) {
    const T rest = remainder_toward_zero(a, b);
    return rest != 0 && is_negative(rest) != is_negative(b) ? rest + b : rest;
  }
  if constexpr (fn == kEqual) return a == b;
  if constexpr (fn == kLess) return a < b;
  if constexpr (fn == kLessEqual) return a <= b;

  if constexpr (kFloat) {
    if constexpr (fn == kDiv) return a / b;
    if constexpr (fn == kPow) return b == 2 ? a * a : std::pow(a, b);
  } else {
    if constexpr (fn == kDiv) return b == 0 ? 0 : is_negative(b) && b == T(-1) ? -x : a / b;
    if constexpr (fn == kPow) return integer_power(a, b);
    if constexpr (fn == kAnd) return a & b;
    if constexpr (fn == kOr) return a | b;
    if constexpr (fn == kXor) return a ^ b;
    if constexpr (fn == kShiftLeft) return y < 64 ? x << y : 0;
    if constexpr (fn == kShiftRight) return y < 64 ? a >> y : is_negative(a) ? T(-1) : 0;
  }
}

}  // namespace kiln::portable
