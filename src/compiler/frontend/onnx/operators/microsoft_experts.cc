#include <limits>

#include "compiler/frontend/expect.h"
#include "compiler/frontend/onnx/arguments.h"
#include "compiler/frontend/onnx/operators/microsoft_attention.h"
#include "compiler/frontend/onnx/operators/microsoft_blocks.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/index.h"
#include "compiler/ops/linear.h"
#include "compiler/ops/normalize.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/shape.h"

// A mixture of experts becomes a few layers for each expert, over the rows that chose it. Those of
// an expert that no row chose are empty, and do not run.

namespace kiln::frontend::onnx {
namespace {

/// Applies the first, second or third layer of an expert, or gives null if it has no such layer.
using ExpertLayer = FunctionRef<Value(Value x, int64_t expert, int layer)>;

constexpr int64_t kMostExperts = 4096;

Value of_expert(Value x, int64_t expert) { return x ? squeeze(slice(x, 0, expert, 1), {0}) : x; }

Value plus_bias(Value sums, Value bias) {
  expect_shape(bias, {sums.dim(1)}, "an expert's bias");
  return bias ? sums + cast(bias, sums.dtype()) : sums;
}

/// `linear` is the third layer's result, or null.
Value activate_expert(const NodeContext& node, Value x, Value linear) {
  const std::string name = node.get_string("activation_type", "relu");
  const int64_t fusion = node.get_int("swiglu_fusion", 0);
  const float alpha = node.get_float("activation_alpha", 1),
              beta = node.get_float("activation_beta", 0);
  const float limit = node.get_float("swiglu_limit", std::numeric_limits<float>::infinity());
  if (name != "swiglu") {
    const Value y = name == "relu"       ? relu(x)
                    : name == "silu"     ? unary(UnaryFn::kSilu, x)
                    : name == "gelu"     ? unary(UnaryFn::kGeluTanh, x)
                    : name == "identity" ? x
                                         : Value();
    if (!y)
      fail("attribute 'activation_type' is '{}', and must be relu, gelu, silu, swiglu or identity",
           name);
    return linear ? y * linear : y;
  }
  if (fusion < 0 || fusion > 2 || (linear && fusion != 0))
    fail("attribute 'swiglu_fusion' cannot be {} here", fusion);
  if (!linear) {
    // Files from before that attribute are interleaved.
    const Dim half = exact_quotient(node.graph(), x.dim(1), 2, "the width of a fused layer");
    linear = fusion == 2 ? slice(x, 1, half, half) : slice(x, 1, 1, half, 2);
    x = slice(x, 1, 0, half, fusion == 2 ? 1 : 2);
  }
  const Value gate = minimum(x, scalar_like(x, limit));
  return gate * unary(UnaryFn::kSigmoid, gate * alpha) * (clamp(linear, -limit, limit) + beta);
}

/// `mixing` may give the weights of the chosen experts, in place of the router's softmax.
Values mix_experts(const NodeContext& node, bool normalizes, Value mixing, ExpertLayer layer) {
  refuse_if(node.get_flag("use_sparse_mixer"), "'use_sparse_mixer'");
  refuse_if(node.get_flag("swiglu_limit_after_activation"), "'swiglu_limit_after_activation'");
  Graph& graph = node.graph();
  const Value input = node.input(0);
  expect_float(input, "input");
  expect_rank(node.input(2), 3, "fc1_experts_weights");
  const int64_t experts = node.input(2).dim(0).constant().value_or(0);
  if (experts < 1 || experts > kMostExperts)
    fail("the number of experts must be fixed, and from 1 to {}", kMostExperts);
  if (input.rank() < 2) fail("input must have at least two axes");
  const Value x = widened(flatten(input, 0, input.rank() - 1));
  expect_shape(node.input(1), {x.dim(0), experts}, "router_probs");
  expect_shape(mixing, {x.dim(0), experts}, "router_weights");

  const Value scores = cast(node.input(1), x.dtype());
  const Value chosen = graph.add(TopK{1, positive_attribute(node, "k", 1)}, {scores});
  Value weights = gather_elements(mixing ? cast(mixing, x.dtype()) : softmax(scores, 1), chosen, 1);
  if (normalizes) weights = weights / sum(weights, {1});

  Value total = filled(graph, x.shape(), 0, x.dtype());
  for (int64_t expert = 0; expert < experts; ++expert) {
    const Value places = transpose(non_zero(equal(chosen, scalar_like(chosen, expert))), {1, 0});
    const Value rows = slice(places, 1, 0, 1);
    const Value own = gather(x, squeeze(rows, {1}), 0);
    const Value first = layer(own, expert, 0);
    const Value y = layer(activate_expert(node, first, layer(own, expert, 2)), expert, 1);
    const Value weighted = y * unsqueeze(graph.add(GatherNd{}, {weights, places}), {1});
    total = graph.add(ScatterNd{Combine::kAdd}, {total, rows, weighted});
  }
  return {cast(reshape(total, input.shape()), input.dtype())};
}

Values import_moe(const NodeContext& node) {
  return mix_experts(
      node, node.get_flag("normalize_routing_weights"), {},
      [&](Value x, int64_t expert, int layer) {
        const Value weights = layer < 2 ? node.input(2 + 2 * layer) : node.optional_input(6);
        if (!weights) return Value();
        expect_rank(weights, 3, "an expert's weights");
        const Value sums =
            matmul(x, cast(transpose(of_expert(weights, expert), {1, 0}), x.dtype()));
        return plus_bias(sums, of_expert(node.optional_input(3 + 2 * layer), expert));
      });
}

Values import_quantized_moe(const NodeContext& node) {
  refuse_if(node.get_string("quant_type", "int") != "int", "a 'quant_type' other than int");
  refuse_if(node.get_int("weights_prepacked", 0) > 0, "'weights_prepacked'");
  const bool rounds_input = allows_rounding(node.get_int("accuracy_level", 0));
  const int64_t usual_bits = node.get_int("expert_weight_bits", 4);
  const int64_t block_size = node.get_int("block_size", 0);
  const Value mixing = node.optional_input(14);
  // Without weights of their own, the chosen experts share a softmax among themselves.
  const bool normalizes = node.get_flag("normalize_routing_weights") || !mixing;
  return mix_experts(node, normalizes, mixing, [&](Value x, int64_t expert, int layer) {
    const int64_t bits =
        node.get_int(fmt::format("fc{}_expert_weight_bits", layer + 1), usual_bits);
    const Value levels = layer < 2 ? node.input(2 + 3 * layer) : node.optional_input(8);
    if (!levels) return Value();
    expect_rank(levels, 3, "an expert's weights");
    const Value scales = of_expert(node.input(3 + 3 * layer), expert);
    const Value zero_points = of_expert(node.optional_input(11 + layer), expert);
    const int64_t depth = x.dim(1).constant().value_or(0),
                  rows = levels.dim(1).constant().value_or(0);
    if (depth == 0 || rows == 0 || bits < 2 || bits > 8)
      fail("an expert's layers must have fixed sizes, and 2, 4 or 8 bits");
    const bool is_blocked = scales.rank() == 2 && block_size > 0;
    BlockOperands matrix =
        read_block_matrix({bits, is_blocked ? std::min(block_size, depth) : depth, depth}, rows,
                          of_expert(levels, expert), scales, is_blocked ? zero_points : Value());
    if (zero_points && !is_blocked)
      matrix.zero_points =
          unsqueeze(cast(unpack_fields(zero_points, bits, rows), DType::kUint8), {1});
    return plus_bias(block_matmul(x, matrix, rounds_input),
                     of_expert(node.optional_input(4 + 3 * layer), expert));
  });
}

}  // namespace

Operators microsoft_expert_operators() {
  return {{"MoE", 1, import_moe, kMicrosoftDomain},
          {"QMoE", 1, import_quantized_moe, kMicrosoftDomain}};
}

}  // namespace kiln::frontend::onnx
