#include <algorithm>
#include <cmath>

#include "common/base/convert.h"
#include "common/op_defs/integer_linear.h"
#include "compiler/backends/cpu/filter_format.h"
#include "compiler/backends/cpu/integer_ops.h"
#include "compiler/backends/cpu/integer_passes.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/shape.h"
#include "compiler/passes/cleanup.h"
#include "compiler/passes/fold.h"
#include "compiler/passes/patterns.h"
#include "compiler/passes/stored_weights.h"
#include "kernels/cpu/int8/weight_packers.h"

namespace kiln::cpu {
namespace {

using Rewritten = std::optional<Value>;
using enum IntegerLayer::Input;

/// Of the 2^31 that a sum may reach, a bias gets this much and the products get the rest.
constexpr int64_t kBiasRoom = int64_t{1} << 29;

/// Whether a tensor has one element, or one for each slice along `axis` of `shape`.
bool varies_only_along(Value x, const Dims& shape, int64_t axis) {
  const int64_t own = axis - (std::ssize(shape) - x.rank());
  return x.rank() <= std::ssize(shape) &&
         (x.type().size() == 1 ||
          (own >= 0 && x.dim(own) == shape[axis] && x.type().size() == shape[axis]));
}

/// Adds a layer. With a scale for `x` the result is real, and otherwise it is the sums.
Value add_layer(const Node& node, const Conv* conv, const Quantized& x, const Quantized& weights) {
  Graph& graph = node.graph();
  const IntegerLayer layer{node.output().shape(), node.output().dtype()};
  Values inputs(kInputCount);
  inputs[kX] = x.values;
  inputs[kScale] = x.scale;
  inputs[kZeroPoint] = x.zero_point;
  inputs[kWeightScales] = weights.scale;
  const Values unpacked{weights.values, weights.zero_point};
  if (!conv) {
    inputs[kPacked] = graph.add(PackIntegerMatrix{}, unpacked);
    return graph.add(PackedIntegerMatMul{layer}, inputs);
  }
  const FilterFormat format = filter_format(*conv, weights.values);
  inputs[kPacked] = graph.add(PackIntegerFilter{format}, unpacked);
  return graph.add(PackedIntegerConv{layer, format, as_pair(conv->window.pads_before, 0)}, inputs);
}

Values select_sums(Node& node) {
  const auto* conv = node.op().as<ConvInteger>();
  if (!conv && !node.op().as<MatMulInteger>()) return {};
  return {add_layer(node, conv, {node.input(0), {}, node.input(2)},
                    {node.input(1), {}, node.input(3)})};
}

/// The bytes behind an activation that has one scale, moved as the activation was.
std::optional<Quantized> dequantized_bytes(Value x) {
  if (x.match<Transpose>() || x.match<Reshape>() || x.match<Slice>()) {
    std::optional<Quantized> source = dequantized_bytes(x.node().input(0));
    if (source) source->values = x.graph().add(x.node().op(), {source->values});
    return source;
  }
  const auto real = x.match<Dequantize>();
  if (!real || real->input(0).dtype() != DType::kUint8 || real->input(1).rank() != 0) {
    return std::nullopt;
  }
  return Quantized{real->input(0), real->input(1), real->input(2)};
}

/// The floats whose rows were rounded to give `x`, or null. Other users may want other rows.
Value unrounded_rows(Value x) {
  if (const auto rounded = x.match<FakeQuantizeRows>()) return rounded->input(0);
  const auto part = x.match<Slice>();
  if (!part || part->op.steps.back() != 1 || x.dim(-1) != part->input(0).dim(-1)) return {};
  const Value all = unrounded_rows(part->input(0));
  return all ? x.graph().add(part->op, {all}) : Value();
}

/// 8-bit weights, if no sum of their products with bytes can pass 32 bits.
std::optional<Quantized> byte_weights(Value x, int64_t axis) {
  const std::optional<Quantized> weights = match_channelwise(x, axis);
  if (!weights || x.dtype() != DType::kFloat32 || bit_width(weights->values.dtype()) != 8 ||
      x.type().size() == 0) {
    return std::nullopt;
  }
  const bool is_centered = weights->values.dtype() == DType::kInt8 &&
                           (!weights->zero_point ||
                            std::ranges::all_of(weights->zero_point.constant()->elements<uint8_t>(),
                                                [](uint8_t zero) { return zero == 0; }));
  const int64_t depth = x.type().size().offset() / x.dim(axis).offset();
  return depth * 255 * (is_centered ? 128 : 255) < 3 * kBiasRoom ? weights : std::nullopt;
}

Rewritten select_integer_matmul(Match<MatMul> match) {
  const auto weights = match.input(1).rank() == 2 ? byte_weights(match.input(1), 1) : std::nullopt;
  if (!weights) return std::nullopt;
  std::optional<Quantized> x = dequantized_bytes(match.input(0));
  if (const Value real = unrounded_rows(match.input(0))) {
    const Values rows = match.node.graph().add_all(QuantizeRows{}, {real});
    x = {rows[0], rows[1], rows[2]};
  }
  return x ? Rewritten(add_layer(match.node, nullptr, *x, *weights)) : std::nullopt;
}

Rewritten select_conv(Match<Conv> match) {
  const bool is_flat = match.op.channels_last && match.op.window.rank() <= 2;
  const auto weights = is_flat ? byte_weights(match.input(1), 0) : std::nullopt;
  const auto x = weights ? dequantized_bytes(match.input(0)) : std::nullopt;
  return x ? Rewritten(add_layer(match.node, &match.op, *x, *weights)) : std::nullopt;
}

/// A real bias in the unit of the sums, if it is a whole number of those.
Value whole_bias(const LayerEdit& layer, Value bias) {
  const Value weight_scales = layer.inputs[kWeightScales];
  const Value x_scale = layer.inputs[kScale];
  if (!x_scale || !x_scale.constant() || !weight_scales || !weight_scales.constant()) return {};
  const auto scale = static_cast<float>(*scalar_value(x_scale));
  const auto scales = to_vector<float>(*weight_scales.constant());
  const auto biases = to_vector<double>(*bias.constant());
  std::vector<int32_t> counts(layer.op.shape.back().offset());
  for (size_t i = 0; i < counts.size(); ++i) {
    const double count = biases[i % biases.size()] / (scale * scales[i % scales.size()]);
    const bool is_whole = std::abs(count) <= kBiasRoom && is_close(count, std::round(count));
    if (!is_whole) return {};
    counts[i] = static_cast<int32_t>(std::round(count));
  }
  return bias.graph().add_constant(to_tensor(counts));
}

Rewritten fuse_integer_bias(Match<Binary> match) {
  std::optional<LayerEdit> layer = LayerEdit::feeding(match.input(0));
  const Value bias = match.input(1);
  if (match.op.fn != BinaryFn::kAdd || !layer || layer->inputs[kIntegerBias] || !bias.constant() ||
      !varies_only_along(bias, layer->op.shape, std::ssize(layer->op.shape) - 1)) {
    return std::nullopt;
  }
  layer->inputs[kIntegerBias] = layer->op.to == DType::kInt32
                                    ? as_vector(bias, layer->op.shape.back())
                                    : whole_bias(*layer, bias);
  return layer->inputs[kIntegerBias] ? Rewritten(layer->build()) : std::nullopt;
}

Rewritten fuse_cast(Match<Cast> match) {
  std::optional<LayerEdit> layer = LayerEdit::feeding(match.input(0));
  if (!layer || match.op.to != DType::kFloat32) return std::nullopt;
  layer->op.to = DType::kFloat32;
  return layer->build();
}

Rewritten fuse_scales(Match<Binary> match) {
  for (const int side : {0, 1}) {
    std::optional<LayerEdit> layer = LayerEdit::feeding(match.input(side));
    const Value scales = match.input(1 - side);
    if (match.op.fn != BinaryFn::kMul || !layer || layer->op.to != DType::kFloat32 ||
        layer->inputs[kWeightScales] ||
        !varies_only_along(scales, layer->op.shape, std::ssize(layer->op.shape) - 1)) {
      continue;
    }
    layer->inputs[kWeightScales] = scales;
    return layer->build();
  }
  return std::nullopt;
}

Values pack_integer_constants(Node& node) { return fold_with(integer_packing_kernels(), node); }

Rewritten expand_rounding(Match<FakeQuantizeRows> match) {
  return match.node.op().decomposed(match.node.inputs());
}

}  // namespace

bool has_tuned_integer_sums(const Node& node) {
  const Dims& weights = node.input(1).shape();
  const std::optional<Ints> shape = to_ints(weights);
  const bool is_conv = node.op().as<ConvInteger>() != nullptr;
  return shape && shape->size() <= (is_conv ? 4 : 2) && product(*shape) > 0 &&
         (!node.input(2) || node.input(2).type().size() == 1) &&
         (!node.input(3) || varies_only_along(node.input(3), weights, is_conv ? 0 : 1));
}

void select_integer_layers(Graph& graph) {
  const auto is_quantized = [](const Node& node) {
    const Op& op = node.op();
    return op.as<Dequantize>() || op.as<FakeQuantizeRows>() || op.as<MatMulInteger>() ||
           op.as<ConvInteger>();
  };
  if (std::ranges::none_of(graph, is_quantized)) return;
  rewrite(graph, {select_sums, select_integer_matmul, select_conv, fuse_integer_bias, fuse_cast,
                  fuse_scales});
  rewrite(graph, {expand_rounding});
  merge_common_subexpressions(graph);
  rewrite(graph, {pack_integer_constants});
}

bool has_integer_layers(const Graph& graph) {
  return std::ranges::any_of(graph, [](const Node& node) { return as_integer_layer(node); });
}

}  // namespace kiln::cpu
