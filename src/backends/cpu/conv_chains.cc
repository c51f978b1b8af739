#include "backends/cpu/ops.h"
#include "backends/cpu/passes.h"
#include "ir/rewrite.h"
#include "kernels/cpu/weights.h"

namespace kiln::cpu {
namespace {

bool is_depthwise(const PackedConv& op) {
  return conv_algorithm(op.format) == ConvAlgorithm::kDepthwise;
}

bool is_dense(const PackedConv& op) {
  return conv_algorithm(op.format) == ConvAlgorithm::kDirect && op.format.groups == 1;
}

bool is_pointwise(Match<PackedConv> conv) {
  const Dims& input = conv.input(0).shape();
  const Dims& output = conv.output().shape();
  return is_dense(conv.op) && conv.op.format.size == Ints{1, 1} &&
         conv.op.format.strides == Ints{1, 1} &&
         std::equal(input.begin(), input.end() - 1, output.begin());
}

/// The stage before `conv`, if only `conv` reads it and it has no residual.
std::optional<Match<PackedConv>> feeder(Match<PackedConv> conv) {
  auto before = conv.input(0).match_sole<PackedConv>();
  if (!before || before->input(3) || conv.op.planar_input) return std::nullopt;
  return before;
}

/// The chain that ends at `last`, which is `depthwise` or the convolution behind it.
std::optional<Value> chain(Match<PackedConv> depthwise, Match<PackedConv> last) {
  std::vector<Match<PackedConv>> stages;
  if (const auto expand = feeder(depthwise); expand && is_dense(expand->op))
    stages.push_back(*expand);
  ConvChain op{.depthwise = std::ssize(stages)};
  stages.push_back(depthwise);
  if (&last.node != &depthwise.node) stages.push_back(last);
  if (stages.size() == 1) return std::nullopt;

  Values inputs{stages[0].input(0), last.input(3)};
  for (const Match<PackedConv>& stage : stages) {
    op.stages.push_back(stage.op);
    inputs.insert(inputs.end(), {stage.input(1), stage.input(2)});
  }
  last.node.graph().set_origin(depthwise.node.origin());
  return last.node.graph().add(op, inputs);
}

std::optional<Value> chain_with_projection(Match<PackedConv> project) {
  const auto depthwise = feeder(project);
  if (!depthwise || !is_depthwise(depthwise->op) || !is_pointwise(project)) return std::nullopt;
  return chain(*depthwise, project);
}

std::optional<Value> chain_without_projection(Match<PackedConv> depthwise) {
  return is_depthwise(depthwise.op) ? chain(depthwise, depthwise) : std::nullopt;
}

}  // namespace

void fuse_conv_chains(Graph& graph) {
  rewrite(graph, {chain_with_projection});
  rewrite(graph, {chain_without_projection});
}

}  // namespace kiln::cpu
