#include <algorithm>

#include "common/op_defs/shape.h"
#include "compiler/backends/cpu/ops.h"
#include "compiler/backends/cpu/passes.h"
#include "compiler/ir/rewrite.h"
#include "kernels/cpu/conv/chain.h"
#include "kernels/cpu/conv/depthwise.h"
#include "kernels/cpu/weight_packers.h"

namespace kiln::cpu {
namespace {

using Rewritten = std::optional<Value>;

// Measured on Skylake-SP, which has 1 MB of L2 cache.
/// An image of so many elements is worth keeping out of memory.
constexpr int64_t kLargeImage = int64_t{96} * 1024;
/// An image of unknown size is likely to be large if it has no more channels than this.
constexpr int64_t kFewChannels = 64;
/// Every step of a chain reads all its weights, so they must stay in the cache.
constexpr int64_t kMaxChainWeights = int64_t{48} * 1024;

bool is_depthwise(const PackedConv& op) {
  return op.shape.size() <= 4 && conv_algorithm(op.format) == ConvAlgorithm::kDepthwise &&
         is_common_depthwise(conv_filter(op.format));
}

bool is_dense(const PackedConv& op) {
  const ConvAlgorithm algorithm = conv_algorithm(op.format);
  return op.shape.size() <= 4 &&
         (algorithm == ConvAlgorithm::kDirect || algorithm == ConvAlgorithm::kDirectBfloat16) &&
         op.format.groups == 1;
}

bool is_large(Value image) {
  if (image.rank() != 4) return false;
  const std::optional<int64_t> size = (image.dim(1) * image.dim(2) * image.dim(3)).constant();
  return size ? *size >= kLargeImage : image.dim(3).range().max <= kFewChannels;
}

/// A `ConvChain` in the making, with its inputs.
struct Chain {
  ConvChain op;
  Values inputs;
  Origin origin;

  /// If a convolution or a chain computes `x`.
  static std::optional<Chain> of(Value x) {
    const Node& node = x.node();
    if (const auto* chain = node.op().as<ConvChain>()) {
      return Chain{*chain, node.inputs(), node.origin()};
    }
    const auto* conv = node.op().as<PackedConv>();
    if (!conv) return std::nullopt;
    return Chain{{{*conv}, {}, conv->shape},
                 {node.input(0), node.input(3), node.input(1), node.input(2)},
                 node.origin()};
  }

  /// The same, if `x` has one user, which the chain could take in.
  static std::optional<Chain> feeding(Value x) {
    std::optional<Chain> chain = x.uses().size() == 1 ? of(x) : std::nullopt;
    return chain && chain->op.pools.empty() ? chain : std::nullopt;
  }

  const PackedConv& first() const { return op.stages.front(); }
  bool can_run_in_bands() const { return is_dense(first()) || is_depthwise(first()); }

  bool starts_pointwise() const {
    const Dims& input = inputs[0].shape();
    return is_dense(first()) && !first().planar_input && first().format.size == Ints{1, 1} &&
           first().format.strides == Ints{1, 1} &&
           std::equal(input.begin(), input.end() - 1, first().shape.begin());
  }

  int64_t weights() const {
    int64_t total = 0;
    for (const PackedConv& stage : op.stages) {
      total += packed_filter_size(conv_filter(stage.format), conv_algorithm(stage.format));
    }
    return total;
  }

  Value build() const {
    Graph& graph = inputs[0].graph();
    graph.set_origin(origin);
    return graph.add(op, inputs);
  }
};

/// Joins what `node` computes to the chain before it, where that is possible and `is_wanted`.
template <bool (*is_wanted)(const Chain& head, const Chain& tail)>
Values link(Node& node) {
  const auto tail = node.output_count() == 1 ? Chain::of(node.output()) : std::nullopt;
  if (!tail || !(is_depthwise(tail->first()) || tail->starts_pointwise())) return {};
  std::optional<Chain> head = Chain::feeding(tail->inputs[0]);
  if (!head || head->inputs[1] || !head->can_run_in_bands() ||
      head->op.stages.size() + tail->op.stages.size() > ConvChainParams::kMaxConvs ||
      !is_wanted(*head, *tail)) {
    return {};
  }
  std::vector<PackedConv>& stages = head->op.stages;
  if (stages.size() == 1 && is_depthwise(tail->first())) head->origin = tail->origin;
  stages.insert(stages.end(), tail->op.stages.begin(), tail->op.stages.end());
  head->op.pools = tail->op.pools;
  head->op.shape = tail->op.shape;
  head->inputs[1] = tail->inputs[1];
  head->inputs.insert(head->inputs.end(), tail->inputs.begin() + 2, tail->inputs.end());
  return {head->build()};
}

bool projects(const Chain& head, const Chain& tail) {
  return is_depthwise(head.op.stages.back()) && is_dense(tail.first());
}

bool expands(const Chain& head, const Chain& tail) {
  return head.op.stages.size() == 1 && is_dense(head.first()) && is_depthwise(tail.first());
}

bool spares_memory(const Chain& head, const Chain& tail) {
  return is_large(tail.inputs[0]) && head.weights() + tail.weights() <= kMaxChainWeights;
}

Rewritten append_pool(Match<Pool> pool) {
  std::optional<Chain> chain = Chain::feeding(pool.input(0));
  if (!chain || !pool.op.channels_last || pool.op.fn == Pool::Fn::kSum ||
      !chain->can_run_in_bands() || !is_large(pool.input(0)) ||
      chain->weights() > kMaxChainWeights) {
    return std::nullopt;
  }
  chain->op.pools = {pool.op};
  chain->op.shape = pool.output().shape();
  return chain->build();
}

Rewritten write_side_by_side(Match<Concat> concat) {
  if (concat.op.axis != concat.output().rank() - 1) return std::nullopt;
  ConvConcat op{.shape = concat.output().shape()};
  Values inputs;
  for (const Value input : concat.node.inputs()) {
    std::optional<Chain> part = Chain::feeding(input);
    // A pixel-folded convolution would have to go through scratch memory.
    if (!part || conv_algorithm(part->first().format) == ConvAlgorithm::kPixelFolded) {
      part = {{.shape = input.shape()}, {input, {}}};
    }
    op.parts.push_back(part->op);
    inputs.insert(inputs.end(), part->inputs.begin(), part->inputs.end());
  }
  const auto only_copies = [](const ConvChain& part) { return part.stages.empty(); };
  if (std::ranges::all_of(op.parts, only_copies)) return std::nullopt;
  return concat.node.graph().add(op, inputs);
}

}  // namespace

void fuse_conv_chains(Graph& graph) {
  rewrite(graph, {link<projects>});
  rewrite(graph, {link<expands>});
  rewrite(graph, {link<spares_memory>, append_pool, write_side_by_side});
}

}  // namespace kiln::cpu
