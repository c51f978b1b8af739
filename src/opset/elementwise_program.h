#pragma once

#include <cstdint>
#include <vector>

namespace kiln {

/// Functions of one element. The result has the operand's type, but for `kIsNan`'s bool.
enum class UnaryFn : uint8_t {
  kNeg,
  kAbs,
  kSign,
  kNot,  ///< Logical for bool, bitwise for integers.
  kIsNan,
  kFloor,
  kCeil,
  kRound,  ///< Ties to even.
  kSqrt,
  kExp,
  kExpm1,
  kLog,
  kSin,
  kCos,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kTanh,
  kAsinh,
  kAcosh,
  kAtanh,
  kErf,
  kSigmoid,
  kSoftplus,
  kSilu,       ///< x * sigmoid(x)
  kHardSwish,  ///< x * clamp(x / 6 + 1 / 2, 0, 1)
  kGelu,       ///< x * (1 + erf(x / sqrt(2))) / 2
  kGeluTanh,   ///< x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) / 2
};

/// Functions of two elements of one type. Integers wrap around, and dividing one by zero gives 0.
enum class BinaryFn : uint8_t {
  kAdd,
  kSub,
  kMul,
  kDiv,  ///< Integers round toward zero.
  kPow,
  kMax,        ///< NaN if either is.
  kMin,        ///< NaN if either is.
  kLeakyRelu,  ///< a < 0 ? a * b : a
  kMod,        ///< Takes the divisor's sign.
  kRem,        ///< Takes the dividend's sign.
  kAnd,        ///< Logical for bool, bitwise for integers; so are the next two.
  kOr,
  kXor,
  kShiftLeft,
  kShiftRight,
  kEqual,  ///< The comparisons give bool.
  kLess,
  kLessEqual,
};

/// A short straight-line computation on float32 elements. Operands are numbered with the inputs
/// first, then the constants, then each step's result. The last step gives the program's result.
struct ElementwiseProgram {
  static constexpr int kMaxInputs = 8;
  static constexpr int kMaxSteps = 16;

  /// Any `UnaryFn` from float to float, or a `BinaryFn` up to `kLeakyRelu`.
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
