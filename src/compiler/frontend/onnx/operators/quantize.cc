#include "compiler/ops/quantize.h"

#include "compiler/frontend/expect.h"
#include "compiler/frontend/onnx/arguments.h"
#include "compiler/frontend/onnx/node_context.h"
#include "compiler/frontend/onnx/window_attributes.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/integer_linear.h"
#include "compiler/ops/linear.h"
#include "compiler/ops/shape.h"

namespace kiln::frontend::onnx {
namespace {

/// For the attributes in which 0 stands for no type.
std::optional<DType> find_dtype(const NodeContext& node, std::string_view name) {
  return node.get_int(name, 0) == 0 ? std::nullopt : node.find<DType>(name);
}

Granularity read_granularity(const NodeContext& node) {
  // The only axis of a vector is meant, although the default names the second.
  const int64_t default_axis = node.input(0).rank() == 1 ? 0 : 1;
  return {node.get_int("axis", default_axis), node.get_int("block_size", 0)};
}

/// Scales of the types that have no arithmetic of their own count as float32.
DType arithmetic_type(Value scale) {
  return is_float(scale.dtype()) && bit_width(scale.dtype()) > 8 ? scale.dtype() : DType::kFloat32;
}

Values quantize_linear(const NodeContext& node) {
  const Value zero_point = node.optional_input(2);
  const DType implied = zero_point ? zero_point.dtype() : DType::kUint8;
  const Quantize op{find_dtype(node, "output_dtype").value_or(implied), read_granularity(node),
                    node.get_flag("saturate", true)};
  const DType precision = find_dtype(node, "precision").value_or(arithmetic_type(node.input(1)));
  return {quantize(op, cast(node.input(0), precision), cast(node.input(1), precision), zero_point)};
}

Values dequantize_linear(const NodeContext& node) {
  const DType to = find_dtype(node, "output_dtype").value_or(arithmetic_type(node.input(1)));
  // A scale that is too small for the output type can still give products that it holds.
  const Value scale = cast(node.input(1), node.input(1).dtype() == to ? to : DType::kFloat32);
  return {
      cast(dequantize({read_granularity(node)}, node.input(0), scale, node.optional_input(2)), to)};
}

Values dynamic_quantize_linear(const NodeContext& node) {
  const Quantized y = quantize_by_range(node.input(0), DType::kUint8, false);
  return {y.values, y.scale, y.zero_point};
}

/// Shapes a scale or a zero point, which may be null, so that a vector runs along `axis` of a
/// tensor of `rank` axes.
Value along(Value parameter, int64_t axis, int rank) {
  if (!parameter) return {};
  if (parameter.type().size() == 1) return reshape(parameter, {});
  return parameter.rank() == 1 ? along_axis(parameter, axis, rank) : parameter;
}

Value per_row(Value parameter) { return along(parameter, 0, 2); }
Value per_column(Value parameter) { return along(parameter, 0, 1); }

/// Quantizes sums whose unit is `a_scale * b_scale` by the scale and zero point in inputs 6 and 7.
Value requantize(const NodeContext& node, Value sums, Value a_scale, Value b_scale) {
  const Value factor = widened(a_scale) * widened(b_scale) / widened(single(node.input(6)));
  const Value scaled = cast(sums, DType::kFloat32) * factor;
  const Value zero_point = node.input(7);
  return quantize({zero_point.dtype()}, scaled, scalar_like(scaled, 1), zero_point);
}

Values matmul_integer(const NodeContext& node) {
  return {integer_matmul({node.input(0), per_row(node.optional_input(2))},
                         {node.input(1), per_column(node.optional_input(3))})};
}

Values qlinear_matmul(const NodeContext& node) {
  const ShiftedBytes a{node.input(0), per_row(node.optional_input(2))};
  const ShiftedBytes b{node.input(3), per_column(node.optional_input(5))};
  const Value sums = is_float(a.values.dtype()) || is_float(b.values.dtype())
                         ? matmul(a.difference(DType::kFloat32), b.difference(DType::kFloat32))
                         : integer_matmul(a, b);
  return {requantize(node, sums, per_row(node.input(1)), per_column(node.input(4)))};
}

Value convolve(const NodeContext& node, Value x_zero_point, Value filter, Value filter_zero_point) {
  const Value x = node.input(0);
  const Conv op = read_conv(node, x, filter);
  if (filter_zero_point && filter_zero_point.rank() > 1) {
    fail("the filter's zero point must be a scalar or a vector, but is {}",
         filter_zero_point.type().text());
  }
  return integer_conv(op, {x, single(x_zero_point)},
                      {filter, along(filter_zero_point, 0, filter.rank())});
}

Values conv_integer(const NodeContext& node) {
  return {convolve(node, node.optional_input(2), node.input(1), node.optional_input(3))};
}

Values qlinear_conv(const NodeContext& node) {
  Value sums = convolve(node, node.optional_input(2), node.input(3), node.optional_input(5));
  if (const Value bias = node.optional_input(8)) sums = sums + along(bias, 1, sums.rank());
  return {requantize(node, sums, single(node.input(1)), along(node.input(4), 1, sums.rank()))};
}

}  // namespace

Operators quantize_operators() {
  return {
      {"QuantizeLinear", 10, quantize_linear},
      {"DequantizeLinear", 10, dequantize_linear},
      {"DynamicQuantizeLinear", 11, dynamic_quantize_linear},
      {"MatMulInteger", 10, matmul_integer},
      {"ConvInteger", 10, conv_integer},
      {"QLinearMatMul", 10, qlinear_matmul},
      {"QLinearConv", 10, qlinear_conv},
      {"QuantizeLinear", 1, quantize_linear, kMicrosoftDomain},
      {"DequantizeLinear", 1, dequantize_linear, kMicrosoftDomain},
  };
}

}  // namespace kiln::frontend::onnx
