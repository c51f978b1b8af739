#include "compiler/ops/normalize.h"

#include "compiler/ir/type_rules.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/shape.h"

namespace kiln {
namespace {

/// The rule of a norm whose inputs 1 and 2 are optional vectors along `axis`.
Types infer_norm(int64_t axis, TypeRules& rules) {
  rules.require_float(0);
  for (const int index : {1, 2}) {
    if (!rules.has_input(index)) continue;
    rules.require_same_dtype(0, index);
    rules.require_rank(index, 1);
    rules.require_equal(rules.input(0).dim(axis), rules.input(index).dim(0),
                        "the channels and the length of the gain or bias");
  }
  return {rules.input(0)};
}

Value normalized(const Values& inputs, const Ints& axes, bool center, float epsilon,
                 int64_t channel_axis) {
  Value x = widened(inputs[0]);
  if (center) x = x - mean(x, axes);
  x = x / sqrt(mean(x * x, axes) + epsilon);
  const auto along_channels = [&](Value vector) {
    return along_axis(widened(vector), channel_axis, x.rank());
  };
  if (inputs.size() > 1 && inputs[1]) x = x * along_channels(inputs[1]);
  if (inputs.size() > 2 && inputs[2]) x = x + along_channels(inputs[2]);
  return cast(x, inputs[0].dtype());
}

}  // namespace

Types infer(const Softmax& op, TypeRules& rules) {
  rules.require_float(0);
  KILN_ASSERT(op.axis >= 0 && op.axis < rules.input(0).rank());
  return {rules.input(0)};
}

Types infer(const LayerNorm& /*op*/, TypeRules& rules) {
  rules.require_min_rank(0, 1);
  return infer_norm(-1, rules);
}

Types infer(const InstanceNorm& op, TypeRules& rules) {
  rules.require_min_rank(0, 3);
  return infer_norm(op.channels_last ? -1 : 1, rules);
}

Value decompose(const Softmax& op, const Values& inputs) {
  const Value x = widened(inputs[0]);
  const Value shifted = x - reduce(Reduce::Fn::kMax, x, {op.axis});
  const Value powers = exp(shifted);
  const Value total = sum(powers, {op.axis});
  return cast(op.log ? shifted - log(total) : powers / total, inputs[0].dtype());
}

Value decompose(const LayerNorm& op, const Values& inputs) {
  return normalized(inputs, {-1}, op.center, op.epsilon, -1);
}

Value decompose(const InstanceNorm& op, const Values& inputs) {
  const int rank = inputs[0].rank();
  return op.channels_last ? normalized(inputs, axis_range(1, rank - 1), true, op.epsilon, -1)
                          : normalized(inputs, axis_range(2, rank), true, op.epsilon, 1);
}

Value softmax(Value x, int64_t axis, bool log) {
  return x.graph().add(Softmax{normalize_axis(axis, x.rank()), log}, {x});
}

Value layer_norm(const LayerNorm& op, Value x, Value gain, Value bias) {
  return x.graph().add(op, {x, gain, bias});
}

}  // namespace kiln
