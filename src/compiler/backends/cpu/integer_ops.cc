#include "compiler/backends/cpu/integer_ops.h"

#include <algorithm>
#include <cmath>

#include "common/op_defs/quantize.h"
#include "compiler/ir/type_rules.h"
#include "compiler/ops/constants.h"
#include "kernels/cpu/int8/weights.h"
#include "kernels/cpu/weight_packers.h"

namespace kiln {

Types infer(const PackIntegerMatrix& /*op*/, TypeRules& rules) {
  const Type& matrix = rules.input(0);
  return {{DType::kUint8,
           {cpu::packed_integer_matrix_size(matrix.dim(0).offset(), matrix.dim(1).offset())}}};
}

Types infer(const PackIntegerFilter& op, TypeRules& /*rules*/) {
  return {{DType::kUint8, {cpu::packed_integer_filter_size(cpu::conv_filter(op.format))}}};
}

Types infer(const IntegerLayer& op, TypeRules& /*rules*/) { return {{op.to, op.shape}}; }

Types infer(const QuantizeRows& /*op*/, TypeRules& rules) {
  const Dims& shape = rules.input(0).shape;
  const Dim rows = product(Dims(shape.begin(), shape.end() - 1));
  return {{DType::kUint8, shape}, {DType::kFloat32, {rows}}, {DType::kUint8, {rows}}};
}

Types infer(const QuantizedAdd& /*op*/, TypeRules& rules) { return {rules.input(0)}; }

Types infer(const QuantizedLut& /*op*/, TypeRules& rules) {
  return {{rules.input(1).dtype, rules.input(0).shape}};
}

Types infer(const QuantizedMean& /*op*/, TypeRules& rules) {
  Dims shape = rules.input(0).shape;
  std::fill(shape.begin() + 1, shape.end() - 1, 1);
  return {{DType::kFloat32, shape}};
}

namespace cpu {

const IntegerLayer* as_integer_layer(const Node& node) {
  if (const auto* conv = node.op().as<PackedIntegerConv>()) return conv;
  return node.op().as<PackedIntegerMatMul>();
}

LayerEdit::LayerEdit(const Node& node)
    : op(*as_integer_layer(node)), inputs(node.inputs()), node_(&node) {}

std::optional<LayerEdit> LayerEdit::feeding(Value x) {
  if (!as_integer_layer(x.node()) || x.uses().size() != 1) return std::nullopt;
  return LayerEdit(x.node());
}

Value LayerEdit::build() const {
  Graph& graph = node_->graph();
  graph.set_origin(node_->origin());
  const auto* conv = node_->op().as<PackedIntegerConv>();
  if (!conv) return graph.add(PackedIntegerMatMul{op}, inputs);
  return graph.add(PackedIntegerConv{op, conv->format, conv->padding, conv->planar_input}, inputs);
}

std::optional<QuantParams> constant_unit(const Node& node) {
  const bool quantizes = node.op().as<Quantize>() != nullptr;
  if (!quantizes && !node.op().as<Dequantize>()) return std::nullopt;
  const Value bytes = quantizes ? node.output() : node.input(0);
  const Value scale = node.input(1);
  if (bytes.dtype() != DType::kUint8 || scale.dtype() != DType::kFloat32 || scale.rank() != 0) {
    return std::nullopt;
  }
  const auto size = static_cast<float>(scalar_value(scale).value_or(0));
  const std::optional<double> zero_point = node.input(2) ? scalar_value(node.input(2)) : 0.0;
  if (!std::isnormal(size) || size < 0 || !zero_point) return std::nullopt;
  return QuantParams{size, static_cast<int64_t>(*zero_point)};
}

std::optional<Bytes> match_bytes(Value x) {
  const auto unit = x.match<Dequantize>() ? constant_unit(x.node()) : std::nullopt;
  return unit ? std::optional(Bytes{x.node().input(0), *unit}) : std::nullopt;
}

}  // namespace cpu
}  // namespace kiln
