#include "compiler/ops/elementwise.h"

#include <cmath>
#include <numbers>

#include "common/op_defs/reduce.h"
#include "compiler/autodiff/builders.h"
#include "compiler/autodiff/rules.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/shape.h"
#include "compiler/passes/patterns.h"

namespace kiln {
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::sqrt2;

Value sigmoid(Value x) { return unary(UnaryFn::kSigmoid, x); }

/// 1 where `x` is positive, and otherwise 0. Unlike a comparison, it fuses with its neighbors.
Value step(Value x) { return unary(UnaryFn::kSign, relu(x)); }

/// Of x * sigmoid(f(x)), given that sigmoid and x * f'(x).
Value gated_slope(Value gate, Value scaled_slope) { return ((1 - gate) * scaled_slope + 1) * gate; }

Value gelu_tanh_slope(Value x) {
  constexpr double kScale = 2 * sqrt2 * inv_sqrtpi;
  constexpr double kCubic = 0.044715 * kScale;
  const Value square = x * x;
  return gated_slope(sigmoid((square * kCubic + kScale) * x), (square * (3 * kCubic) + kScale) * x);
}

/// g * f'(x), where y is f(x). Null if the function is flat wherever it has a slope.
Value chain(UnaryFn fn, Value g, Value x, Value y) {
  using enum UnaryFn;
  switch (fn) {
    case kSign:
    case kNot:
    case kIsNan:
    case kFloor:
    case kCeil:
    case kRound: break;
    case kNeg: return -g;
    case kAbs: return g * unary(kSign, x);
    case kSqrt: return g / (y * 2);
    case kExp: return g * y;
    case kExpm1: return g * exp(x);
    case kLog: return g / x;
    case kSin: return g * unary(kCos, x);
    case kCos: return -g * unary(kSin, x);
    case kTan: return g * (y * y + 1);
    case kAsin: return g / sqrt((1 - x) * (x + 1));
    case kAcos: return -g / sqrt((1 - x) * (x + 1));
    case kAtan: return g / (x * x + 1);
    case kSinh: return g * unary(kCosh, x);
    case kCosh: return g * unary(kSinh, x);
    case kTanh: return g * (1 - y * y);
    case kAsinh: return g / sqrt(x * x + 1);
    case kAcosh: return g / sqrt((x - 1) * (x + 1));
    case kAtanh: return g / ((1 - x) * (x + 1));
    case kErf: return g * (exp(-(x * x)) * (2 * inv_sqrtpi));
    case kSigmoid: return g * ((1 - y) * y);
    case kSoftplus: return g * sigmoid(x);
    case kSilu: return g * gated_slope(sigmoid(x), x);
    case kHardSwish: return g * (step(3 - unary(kAbs, x)) * (x / 3 - 0.5) + step(x + 3));
    case kGelu:
      return g * ((unary(kErf, x * (1 / sqrt2)) + 1) * 0.5 +
                  exp(x * x * -0.5) * x * (inv_sqrtpi / sqrt2));
    case kGeluTanh: return g * gelu_tanh_slope(x);
  }
  return {};
}

bool is_sum_of_squares(Value x) {
  if (const auto reshaped = x.match<Reshape>()) x = reshaped->input(0);
  const auto total = x.match<Reduce>();
  if (!total || total->op.fn != Reduce::Fn::kSum) return false;
  const auto square = match_binary(total->input(0), BinaryFn::kMul);
  return square && square->a == square->b;
}

void backward(const Unary& op, Backward& back) {
  const Value y = widened(back.output());
  Value term = chain(op.fn, widened(back.gradient()), widened(back.input(0)), y);
  if (!term) return back.give_zero(0);
  // A zero vector's length has the gradient 0, where the chain rule gives infinity times 0.
  if (op.fn == UnaryFn::kSqrt && is_sum_of_squares(back.input(0))) {
    term = select(equal(y, scalar_like(y, 0)), scalar_like(y, 0), term);
  }
  back.give(0, term);
}

/// Two variables that tie take half each. Against a constant, a maximum's variable takes nothing
/// and a minimum's takes all, so that relu(x) + min(x, 0) has the slope 1 everywhere.
void backward_extreme(bool is_max, Backward& back) {
  const Value g = back.gradient();
  for (const int side : {0, 1}) {
    if (!back.wants(side)) continue;
    const Value own = back.input(side);
    const Value other = back.input(1 - side);
    if (other.constant()) {
      // Reading the result leaves the operand free to be clamped inside the matmul before it.
      const Value wins = is_max ? less(other, back.output()) : less_equal(own, other);
      back.give_summed(side, only_where(wins, g));
    } else {
      const Value wins = is_max ? less(other, own) : less(own, other);
      back.give_summed(side, select(equal(own, other), g * 0.5, only_where(wins, g)));
    }
  }
}

void backward_power(Backward& back) {
  const Value g = widened(back.gradient());
  const Value base = widened(back.input(0));
  const Value exponent = widened(back.input(1));
  const Value zero = scalar_like(g, 0);
  // The selections keep 0 to the power of 0 or more from giving infinity times 0.
  if (back.wants(0)) {
    const Value lowered = select(equal(exponent, zero), zero, exponent - 1);
    back.give_summed(0, g * exponent * binary(BinaryFn::kPow, base, lowered));
  }
  if (back.wants(1)) {
    const Value logarithm = select(equal(base, zero), zero, log(base));
    back.give_summed(1, g * widened(back.output()) * logarithm);
  }
}

void backward(const Binary& op, Backward& back) {
  if (op.fn == BinaryFn::kPow) return backward_power(back);
  if (op.fn == BinaryFn::kMax || op.fn == BinaryFn::kMin) {
    return backward_extreme(op.fn == BinaryFn::kMax, back);
  }
  const Value g = back.gradient();
  const Value a = back.input(0);
  const Value b = back.input(1);
  const auto give = [&](Value to_a, Value to_b) {
    back.give_summed(0, to_a);
    back.give_summed(1, to_b);
  };
  switch (op.fn) {
    case BinaryFn::kAdd: return give(g, g);
    case BinaryFn::kSub:
      back.give_summed(0, g);
      if (back.wants(1)) back.give(1, -sum_to(g, b.shape()));
      return;
    case BinaryFn::kMul: {
      const Value to_a = g * b;
      return give(to_a, g * a);
    }
    case BinaryFn::kDiv: {
      const Value to_a = g / b;
      return give(to_a, -to_a * back.output());
    }
    case BinaryFn::kLeakyRelu: {
      const Value is_positive = step(a);
      const Value to_a = g * ((1 - is_positive) * b + is_positive);
      return give(to_a, g * binary(BinaryFn::kMin, a, 0));
    }
    case BinaryFn::kMod:
    case BinaryFn::kRem: return give(g, g * unary(UnaryFn::kRound, (back.output() - a) / b));
    default: return;
  }
}

void backward(const Select& /*op*/, Backward& back) {
  const Value g = back.gradient();
  back.give_summed(1, only_where(back.input(0), g));
  back.give_summed(2, select(back.input(0), scalar_like(g, 0), g));
}

void backward(const Cast& /*op*/, Backward& back) {
  if (is_float(back.input(0).dtype())) back.give(0, back.gradient());
}

}  // namespace

GradientRules elementwise_rules() {
  return {rule<Unary, backward>(), rule<Binary, backward>(), rule<Select, backward>(),
          rule<Cast, backward>()};
}

}  // namespace kiln
