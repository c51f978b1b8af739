#include <algorithm>

#include "compiler/frontend/expect.h"
#include "compiler/frontend/onnx/operators.h"
#include "compiler/frontend/onnx/operators/convolution.h"
#include "compiler/frontend/onnx/operators/gemm.h"
#include "compiler/frontend/onnx/scope.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/normalize.h"
#include "compiler/ops/quantize.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/sizes.h"

// Operators that ONNX Runtime's tools fuse from several. They are taken apart again, and left to
// Kiln's own passes.

namespace kiln::frontend::onnx {
namespace {

template <UnaryFn fn>
Values import_microsoft_gelu(const NodeContext& node) {
  const Value x = node.input(0);
  const Value bias = node.optional_input(1);
  if (!bias) return {unary(fn, x)};
  expect_shape(bias, {x.dim(-1)}, "bias");
  return {unary(fn, x + bias)};
}

Values import_quick_gelu(const NodeContext& node) {
  const Value x = widened(node.input(0));
  const float alpha = node.get_float("alpha", 1.702F);
  const Value y = alpha == 1 ? unary(UnaryFn::kSilu, x) : x * unary(UnaryFn::kSigmoid, x * alpha);
  return {cast(y, node.input(0).dtype())};
}

Values import_fused_matmul(const NodeContext& node) {
  const auto operand = [&](int index, std::string_view transposed, std::string_view batch_moved) {
    Value x = node.input(index);
    if (x.rank() < 2) return x;
    if (node.get_flag(batch_moved)) {
      Ints order = axis_range(0, x.rank());
      std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
      x = transpose(x, order);
    }
    return node.get_flag(transposed) ? swap_axes(x, -2, -1) : x;
  };
  const Value a = operand(0, "transA", "transBatchA");
  const Value b = operand(1, "transB", "transBatchB");
  return {scaled_matmul(node.get_float("alpha", 1), a, b)};
}

AttributeProto float_attribute(std::string_view name, float value) {
  return {.name = name, .form = AttributeProto::Form::kFloat, .f = value};
}

/// Imports the ONNX operator that attribute `activation` names, as a node of its own.
Value activate(const NodeContext& node, Value x, std::vector<AttributeProto> attributes) {
  static constexpr std::string_view kActivations[] = {"Clip",        "Elu",
                                                      "HardSigmoid", "HardSwish",
                                                      "LeakyRelu",   "ParametricSoftplus",
                                                      "Relu",        "ScaledTanh",
                                                      "Selu",        "Sigmoid",
                                                      "Softplus",    "Softsign",
                                                      "Tanh",        "ThresholdedRelu"};
  // The last opset at which Clip's bounds are attributes.
  constexpr int kOpset = 10;
  const std::string name = node.get_string("activation", "");
  if (name.empty()) return x;
  if (std::ranges::count(kActivations, name) == 0) {
    fail("attribute 'activation' is '{}', which is not an activation", name);
  }
  const auto known = std::ranges::find_if(operators(), [&](const Operator& op) {
    return op.name == name && op.domain == kDefaultDomain;
  });
  KILN_ASSERT(known != operators().end());

  const std::string input = fmt::format("{}/before_activation", node.proto().name);
  const NodeProto step{.op_type = name, .inputs = {input}, .attributes = std::move(attributes)};
  Scope inner(node.scope(), node.scope().region());
  inner.define(input, x);
  return known->import(NodeContext(step, inner, kOpset)).at(0);
}

Values import_fused_gemm(const NodeContext& node) {
  std::vector<AttributeProto> attributes;
  for (const std::string_view name : {"alpha", "beta", "gamma"}) {
    if (const auto value = node.find<float>(fmt::format("activation_{}", name))) {
      attributes.push_back(float_attribute(name, *value));
    }
  }
  return {activate(node, read_gemm(node), std::move(attributes))};
}

Values import_fused_conv(const NodeContext& node) {
  Value y = read_convolution(node);
  if (const Value addend = node.optional_input(3)) {
    expect_shape(addend, Dims(y.shape()), "Z");
    y = y + addend;
  }
  const bool clips = node.get_string("activation", "") == "Clip";
  const std::string_view names[] = {clips ? "min" : "alpha", clips ? "max" : "beta"};
  std::vector<AttributeProto> attributes;
  if (const auto values = node.find<std::vector<float>>("activation_params")) {
    if (values->size() > std::size(names)) fail("attribute 'activation_params' is too long");
    for (const float value : *values) {
      attributes.push_back(float_attribute(names[attributes.size()], value));
    }
  }
  return {activate(node, y, std::move(attributes))};
}

float read_small_epsilon(const NodeContext& node) { return node.get_float("epsilon", 1e-12F); }

template <bool center>
Values import_skip_layer_normalization(const NodeContext& node) {
  const Value x = node.input(0);
  const Value bias = node.optional_input(center ? 4 : 3);
  expect_broadcasts_to(node.input(1), Dims(x.shape()), "skip");
  expect_shape(bias, {x.dim(-1)}, "bias");
  // The bias goes first, as it belongs to the matmul that made `x`.
  const Value total = (bias ? x + bias : x) + node.input(1);
  const Value y = layer_norm({read_small_epsilon(node), center}, total, node.input(2),
                             center ? node.optional_input(3) : Value());
  if (!node.has_output(1) && !node.has_output(2)) return {y, {}, {}, total};

  const Value wide = cast(total, DType::kFloat32);
  const Value average = mean(wide, {-1});
  const Value spread = center ? wide - average : wide;
  return {y, average, 1 / sqrt(mean(spread * spread, {-1}) + read_small_epsilon(node)), total};
}

/// If `is_quantized`, inputs 2 to 6 are bytes, with scales from input 8 on and zero points from 13.
template <bool is_quantized>
Values import_embed_layer_normalization(const NodeContext& node) {
  const auto real = [&](Value x, int index) {
    return is_quantized ? dequantize({}, x, reshape(node.input(index + 6), {}),
                                     node.optional_input(index + 11))
                        : x;
  };
  Graph& graph = node.graph();
  const Value words = node.input(0);
  const Value segments = node.optional_input(1);
  const Value mask = node.optional_input(7);
  const Value positions = is_quantized ? Value() : node.optional_input(8);
  expect_rank(words, 2, "input_ids");
  const Dims& shape = words.shape();
  expect_shape(segments, shape, "segment_ids");
  expect_shape(mask, shape, "mask");
  expect_broadcasts_to(positions, shape, "position_ids");
  if (!segments != !node.optional_input(4)) {
    fail("'segment_ids' and 'segment_embedding' must be given together");
  }

  const auto look_up = [&](int index, std::string_view name, Value ids) {
    const Value table = node.input(index);
    expect_shape(table, {table.dim(0), node.input(5).dim(0)}, name);
    return real(gather(table, ids, 0), index);
  };
  Value total = look_up(2, "word_embedding", words);
  total = total + look_up(3, "position_embedding", positions ? positions : iota(graph, shape[1]));
  if (segments) total = total + look_up(4, "segment_embedding", segments);

  const Value lengths =
      mask ? squeeze(sum(cast(equal(mask, scalar_like(mask, 1)), DType::kInt32), {1}), {1})
           : filled(graph, {shape[0]}, 0, DType::kInt32);
  const Value y =
      layer_norm({read_small_epsilon(node)}, total, real(node.input(5), 5), real(node.input(6), 6));
  return {y, lengths, total};
}

}  // namespace

Operators microsoft_fused_operators() {
  return {
      {"BiasGelu", 1, import_microsoft_gelu<UnaryFn::kGelu>, kMicrosoftDomain},
      {"EmbedLayerNormalization", 1, import_embed_layer_normalization<false>, kMicrosoftDomain},
      {"FastGelu", 1, import_microsoft_gelu<UnaryFn::kGeluTanh>, kMicrosoftDomain},
      {"FusedConv", 1, import_fused_conv, kMicrosoftDomain},
      {"FusedGemm", 1, import_fused_gemm, kMicrosoftDomain},
      {"FusedMatMul", 1, import_fused_matmul, kMicrosoftDomain},
      {"Gelu", 1, import_microsoft_gelu<UnaryFn::kGelu>, kMicrosoftDomain},
      {"QEmbedLayerNormalization", 1, import_embed_layer_normalization<true>, kMicrosoftDomain},
      {"QuickGelu", 1, import_quick_gelu, kMicrosoftDomain},
      {"SkipLayerNormalization", 1, import_skip_layer_normalization<true>, kMicrosoftDomain},
      {"SkipSimplifiedLayerNormalization", 1, import_skip_layer_normalization<false>,
       kMicrosoftDomain},
  };
}

}  // namespace kiln::frontend::onnx
