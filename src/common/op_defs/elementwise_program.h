#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <vector>

namespace kiln {

/// Functions of one element. The result has the operand's type, but for `kIsNan`'s bool.
enum class UnaryFn : uint8_t {
  kNeg = 0,
  kAbs = 1,
  kSign = 2,
  kNot = 3,  ///< Logical for bool, bitwise for integers.
  kIsNan = 4,
  kFloor = 5,
  kCeil = 6,
  kRound = 7,  ///< Ties to even.
  kSqrt = 8,
  kExp = 9,
  kExpm1 = 10,
  kLog = 11,
  kSin = 12,
  kCos = 13,
  kTan = 14,
  kAsin = 15,
  kAcos = 16,
  kAtan = 17,
  kSinh = 18,
  kCosh = 19,
  kTanh = 20,
  kAsinh = 21,
  kAcosh = 22,
  kAtanh = 23,
  kErf = 24,
  kSigmoid = 25,
  kSoftplus = 26,
  kSilu = 27,       ///< x * sigmoid(x)
  kHardSwish = 28,  ///< x * clamp(x / 6 + 1 / 2, 0, 1)
  kGelu = 29,       ///< x * (1 + erf(x / sqrt(2))) / 2
  kGeluTanh = 30,   ///< x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) / 2
};

/// Functions of two elements of one type. Integers wrap around, and dividing one by zero gives 0.
enum class BinaryFn : uint8_t {
  kAdd = 0,
  kSub = 1,
  kMul = 2,
  kDiv = 3,  ///< Integers round toward zero.
  kPow = 4,
  kMax = 5,        ///< NaN if either is.
  kMin = 6,        ///< NaN if either is.
  kLeakyRelu = 7,  ///< a < 0 ? a * b : a
  kMod = 8,        ///< Takes the divisor's sign.
  kRem = 9,        ///< Takes the dividend's sign.
  kAnd = 10,       ///< Logical for bool, bitwise for integers; so are the next two.
  kOr = 11,
  kXor = 12,
  kShiftLeft = 13,
  kShiftRight = 14,
  kEqual = 15,  ///< The comparisons give bool.
  kLess = 16,
  kLessEqual = 17,
};

template <class Fn>
constexpr bool is_one_of(Fn fn, std::initializer_list<Fn> functions) {
  return std::ranges::find(functions, fn) != functions.end();
}

/// Whether it maps floats to floats, so that any `ElementwiseProgram` may use it.
constexpr bool is_fusable(UnaryFn fn) { return fn != UnaryFn::kNot && fn != UnaryFn::kIsNan; }

constexpr bool is_fusable(BinaryFn fn) {
  using enum BinaryFn;
  return is_one_of(fn, {kAdd, kSub, kMul, kDiv, kPow, kMax, kMin, kLeakyRelu});
}

/// Whether a change in the operand's last bit can make the result jump.
constexpr bool has_jumps(UnaryFn fn) {
  using enum UnaryFn;
  return is_one_of(fn, {kSign, kNot, kIsNan, kFloor, kCeil, kRound});
}

constexpr bool is_bitwise(BinaryFn fn) {
  using enum BinaryFn;
  return is_one_of(fn, {kAnd, kOr, kXor, kShiftLeft, kShiftRight});
}

constexpr bool is_comparison(BinaryFn fn) {
  using enum BinaryFn;
  return is_one_of(fn, {kEqual, kLess, kLessEqual});
}

/// Whether a program on the CPU may use it too. There a bool is a *mask*: an element with all its
/// bits set, or none. Comparisons give masks, and the bitwise functions combine them, or select
/// floats by them. `UnaryFn::kNot` and `UnaryFn::kIsNan` do likewise.
constexpr bool handles_masks(BinaryFn fn) {
  using enum BinaryFn;
  return is_comparison(fn) || is_one_of(fn, {kAnd, kOr, kXor});
}

/// A short straight-line computation on float32 elements. Operands are numbered with the inputs
/// first, then the constants, then each step's result. The last step gives the program's result.
struct ElementwiseProgram {
  static constexpr int kMaxInputs = 8;
  static constexpr int kMaxSteps = 16;

  /// A function that `is_fusable` or `handles_masks`.
  struct Step {
    static constexpr int kNone = -1;
    uint8_t fn = 0;  ///< A `UnaryFn` if `b` is `kNone`, and otherwise a `BinaryFn`.
    int a = 0;
    int b = kNone;

    bool is_unary() const { return b == kNone; }
    void fields(auto& visit) { visit("fn", fn), visit("a", a), visit("b", b); }
  };

  int inputs = 1;
  std::vector<float> constants;
  std::vector<Step> steps;

  void fields(auto& visit) {
    visit("inputs", inputs), visit("constants", constants), visit("steps", steps);
  }
};

}  // namespace kiln
