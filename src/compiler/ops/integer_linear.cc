#include "compiler/ops/integer_linear.h"

#include <algorithm>

#include "compiler/ir/type_rules.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/linear.h"
#include "compiler/ops/linear_shapes.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/window.h"

namespace kiln {
namespace {

/// float32 holds every sum of this many products of differences of bytes.
constexpr int64_t kExactDepth = (int64_t{1} << 24) / (int64_t{255} * 255);
/// With more pieces than this, the graph would grow by more than the speed is worth.
constexpr int64_t kMaxPieces = 64;

void check(const ShiftedBytes& operand) {
  const auto [values, zero_point] = operand;
  if (!zero_point) return;
  if (zero_point.dtype() != values.dtype()) {
    fail("a {} operand has a {} zero point", dtype_name(values.dtype()),
         dtype_name(zero_point.dtype()));
  }
  if (zero_point.rank() > values.rank()) {
    fail("the zero point {} does not suit {}", zero_point.type().text(), values.type().text());
  }
  for (int axis = -zero_point.rank(); axis < 0; ++axis) {
    values.graph().require(Relation::kBroadcastsTo, zero_point.dim(axis), values.dim(axis),
                           "the sizes of the zero point and its tensor");
  }
}

void require_bytes(const TypeRules& rules) {
  for (const int index : {0, 1}) {
    const DType dtype = rules.input(index).dtype;
    if (dtype != DType::kInt8 && dtype != DType::kUint8) {
      fail("the operands must be int8 or uint8, but one is {}", dtype_name(dtype));
    }
  }
}

Value add_sums(const Op& op, const ShiftedBytes& a, const ShiftedBytes& b) {
  check(a), check(b);
  return a.values.graph().add(op, {a.values, b.values, a.zero_point, b.zero_point});
}

Value operand(const Values& inputs, int index, DType dtype) {
  return ShiftedBytes{inputs[index], inputs[index + 2]}.difference(dtype);
}

}  // namespace

Types infer(const MatMulInteger& /*op*/, TypeRules& rules) {
  require_bytes(rules);
  return {{DType::kInt32, matmul_shape(rules)}};
}

Types infer(const ConvInteger& op, TypeRules& rules) {
  require_bytes(rules);
  return {{DType::kInt32, convolved_shape(op, rules)}};
}

/// Every backend has fast float matmuls, so this uses them, in pieces short enough to be exact.
Value decompose(const MatMulInteger& /*op*/, const Values& inputs) {
  const int64_t depth = inputs[1].dim(-2).constant().value_or(0);
  if (depth == 0 || depth > kExactDepth * kMaxPieces) {
    return matmul(operand(inputs, 0, DType::kInt32), operand(inputs, 1, DType::kInt32));
  }
  const Value a = operand(inputs, 0, DType::kFloat32);
  const Value b = operand(inputs, 1, DType::kFloat32);
  Value total;
  for (int64_t begin = 0; begin < depth; begin += kExactDepth) {
    const int64_t count = std::min(kExactDepth, depth - begin);
    const Value piece =
        cast(matmul(slice(a, -1, begin, count), slice(b, -2, begin, count)), DType::kInt32);
    total = total ? total + piece : piece;
  }
  return total;
}

/// A float convolution may use Winograd's method, which is inexact.
Value decompose(const ConvInteger& op, const Values& inputs) {
  return conv(op, operand(inputs, 0, DType::kInt32), operand(inputs, 1, DType::kInt32));
}

Value ShiftedBytes::difference(DType dtype) const {
  check(*this);
  return zero_point ? cast(values, dtype) - cast(zero_point, dtype) : cast(values, dtype);
}

Value integer_matmul(const ShiftedBytes& a, const ShiftedBytes& b) {
  if (a.values.rank() == 1 && b.values.rank() > 0) {
    const Value sums = integer_matmul({unsqueeze(a.values, {0}), a.zero_point}, b);
    return squeeze(sums, {b.values.rank() == 1 ? -1 : -2});
  }
  if (b.values.rank() == 1) {
    return squeeze(integer_matmul(a, {unsqueeze(b.values, {1}), b.zero_point}), {-1});
  }
  return add_sums(MatMulInteger{}, a, b);
}

Value integer_conv(const Conv& op, const ShiftedBytes& x, const ShiftedBytes& filter) {
  return add_sums(ConvInteger{op}, x, filter);
}

Value scaled_integer_matmul(const Quantized& a, const Quantized& b) {
  const Value zero_point = a.zero_point ? reshape(a.zero_point, {}) : Value();
  const Value sums = integer_matmul({a.values, zero_point}, {b.values, b.zero_point});
  const Value unit = widened(reshape(a.scale, {})) * widened(b.scale);
  return cast(cast(sums, DType::kFloat32) * unit, a.scale.dtype());
}

}  // namespace kiln
