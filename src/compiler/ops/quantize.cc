#include "compiler/ops/quantize.h"

#include "compiler/ir/type_rules.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/shape.h"

namespace kiln {
namespace {

void require_shape(TypeRules& rules, int index, const Dims& shape, std::string_view what) {
  rules.require_rank(index, static_cast<int>(shape.size()));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    rules.require_equal(rules.input(index).shape[axis], shape[axis], what);
  }
}

void check_parameters(const Granularity& granularity, DType quantized, TypeRules& rules) {
  if (!(is_integer(quantized) && bit_width(quantized) <= 32) &&
      !(is_float(quantized) && bit_width(quantized) <= 8)) {
    fail("{} is not a quantized type", dtype_name(quantized));
  }
  rules.require_float(1);
  const Dims scale_shape = rules.input(1).shape;
  if (rules.has_input(2)) {
    rules.require_dtype(2, quantized);
    require_shape(rules, 2, scale_shape, "the sizes of the zero point and the scale");
  }
  if (scale_shape.empty()) return;

  const auto [axis, block_size] = granularity;
  Dims expected = rules.input(0).shape;
  KILN_ASSERT(axis >= 0 && axis < std::ssize(expected));
  if (block_size < 0 || block_size > kMaxSize) fail("the block size cannot be {}", block_size);
  if (block_size == 0) {
    require_shape(rules, 1, {expected[axis]}, "the scale's length and the size of its axis");
  } else {
    expected[axis] = ceil_div(expected[axis], Dim(block_size));
    require_shape(rules, 1, expected, "the scale's size and the number of blocks");
  }
}

/// Gives the operands and the granularity the one form that the ops take.
Values normalize(Granularity& granularity, Value x, Value scale, Value zero_point) {
  if (granularity.block_size == 0 && scale.type().size() == 1) scale = reshape(scale, {});
  if (zero_point && scale.rank() == 0) zero_point = reshape(zero_point, {});
  if (scale.rank() == 0) {
    granularity = {};
  } else {
    granularity.axis = normalize_axis(granularity.axis, x.rank());
  }
  return {x, scale, zero_point};
}

}  // namespace

Types infer(const Quantize& op, TypeRules& rules) {
  rules.require_same_dtype(0, 1);
  check_parameters(op.granularity, op.to, rules);
  return {{op.to, rules.input(0).shape}};
}

Types infer(const Dequantize& op, TypeRules& rules) {
  check_parameters(op.granularity, rules.input(0).dtype, rules);
  return {{rules.input(1).dtype, rules.input(0).shape}};
}

Types infer(const FakeQuantizeRows& /*op*/, TypeRules& rules) {
  rules.require_float(0);
  rules.require_min_rank(0, 2);
  return {rules.input(0)};
}

Value decompose(const FakeQuantizeRows& op, const Values& inputs) {
  const Value x = inputs[0];
  const Quantized rows = quantize_by_range(flatten(x, 0, x.rank() - 1), op.to, true);
  return reshape(dequantize({}, rows.values, rows.scale, rows.zero_point), x.shape());
}

Value quantize(Quantize op, Value x, Value scale, Value zero_point) {
  const Values inputs = normalize(op.granularity, x, scale, zero_point);
  return x.graph().add(op, inputs);
}

Value dequantize(Dequantize op, Value x, Value scale, Value zero_point) {
  const Values inputs = normalize(op.granularity, x, scale, zero_point);
  return x.graph().add(op, inputs);
}

Quantized quantize_by_range(Value x, DType to, bool per_row) {
  const Ints axes = axis_range(per_row ? 1 : 0, x.rank());
  const auto extreme = [&](Reduce::Fn fn) { return squeeze(reduce(fn, x, axes), axes); };
  const Value zero = scalar_like(x, 0);
  const Value low = minimum(extreme(Reduce::Fn::kMin), zero);
  const Value range = maximum(extreme(Reduce::Fn::kMax), zero) - low;
  const auto steps = static_cast<double>(integer_limits(to).max);
  const Value scale = select(equal(range, zero), scalar_like(x, 1), range / steps);
  const Value zero_point = quantize({to}, -low, scale, {});
  return {quantize({to}, x, scale, zero_point), scale, zero_point};
}

}  // namespace kiln
