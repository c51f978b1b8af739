#include "common/op_defs/reduce.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/normalize.h"
#include "compiler/passes/patterns.h"
#include "compiler/passes/recognize.h"

namespace kiln {
namespace {

/// The operand, if `value` reduces just `axis` of it with `fn`.
Value reduced(Value value, Reduce::Fn fn, int64_t axis) {
  const auto reduce = value.match<Reduce>();
  return reduce && reduce->op.fn == fn && reduce->op.axes == Ints{axis} ? reduce->input(0)
                                                                        : Value();
}

/// `x`, if `value` is x - reduce(x).
Value less_reduction(Value value, Reduce::Fn fn, int64_t axis) {
  const auto difference = match_binary(value, BinaryFn::kSub);
  return difference && reduced(difference->b, fn, axis) == difference->a ? difference->a : Value();
}

/// x / sqrt(mean(x * x) + epsilon) over the last axis, where x may have had its mean subtracted.
std::optional<Value> normalization(Value x, Value divisor) {
  const Value variance = match_unary(divisor, UnaryFn::kSqrt);
  const auto shifted = match_with_scalar(variance, BinaryFn::kAdd);
  if (!shifted || x.dtype() != DType::kFloat32) return std::nullopt;
  const int64_t last = x.rank() - 1;
  const auto square = match_binary(reduced(shifted->x, Reduce::Fn::kMean, last), BinaryFn::kMul);
  if (!square || square->a != x || square->b != x) return std::nullopt;
  const Value uncentered = less_reduction(x, Reduce::Fn::kMean, last);
  return layer_norm({static_cast<float>(shifted->scalar), static_cast<bool>(uncentered)},
                    uncentered ? uncentered : x, {}, {});
}

std::optional<Value> recognize_layer_norm(Match<Binary> match) {
  if (match.op.fn == BinaryFn::kDiv) return normalization(match.input(0), match.input(1));
  if (match.op.fn != BinaryFn::kMul) return std::nullopt;
  for (const int side : {0, 1}) {
    const auto reciprocal = match_binary(match.input(side), BinaryFn::kDiv);
    if (reciprocal && scalar_value(reciprocal->a) == 1.0 &&
        reciprocal->a.rank() <= reciprocal->b.rank()) {
      return normalization(match.input(1 - side), reciprocal->b);
    }
  }
  return std::nullopt;
}

std::optional<Value> absorb_gain_and_bias(Match<Binary> match) {
  const auto norm = match.input(0).match_sole<LayerNorm>();
  if (!norm || norm->input(2)) return std::nullopt;
  const Value x = norm->input(0);
  if (!is_vector_along(match.input(1), x.shape(), x.rank() - 1)) return std::nullopt;
  const auto vector = [&] { return as_vector(match.input(1), x.dim(-1)); };
  if (match.op.fn == BinaryFn::kAdd) return layer_norm(norm->op, x, norm->input(1), vector());
  if (match.op.fn == BinaryFn::kMul && !norm->input(1))
    return layer_norm(norm->op, x, vector(), {});
  return std::nullopt;
}

/// exp(x - max(x)) / sum(exp(x - max(x)))
std::optional<Value> recognize_softmax(Match<Binary> match) {
  const auto total = match.input(1).match<Reduce>();
  if (match.op.fn != BinaryFn::kDiv || !total) return std::nullopt;
  const int64_t axis = total->op.axes[0];
  if (reduced(match.input(1), Reduce::Fn::kSum, axis) != match.input(0)) return std::nullopt;
  const Value x =
      less_reduction(match_unary(match.input(0), UnaryFn::kExp), Reduce::Fn::kMax, axis);
  return x ? std::optional(softmax(x, axis)) : std::nullopt;
}

}  // namespace

Rules layer_norm_rules() { return {recognize_layer_norm, absorb_gain_and_bias}; }
Rules softmax_rules() { return {recognize_softmax}; }

}  // namespace kiln
