#include "compiler/passes/hoist_elementwise.h"

#include "compiler/passes/fold.h"
#include "compiler/passes/moves.h"
#include "compiler/passes/patterns.h"

namespace kiln {
namespace {

/// Whether the node keeps each element's place along the last axis, modulo `channels`.
bool keeps_channels(const Node& move, int64_t channels) {
  const Value x = move.input(0);
  if (!move.op().is_any<Reshape, Transpose>() || x.rank() == 0) return false;
  const auto* transposed = move.op().as<Transpose>();
  return x.dim(-1).constant().value_or(1) % channels == 0 &&
         (!transposed || transposed->perm.back() == x.rank() - 1);
}

/// Whether a convolution gives `x`, through such moves and through steps that it can take in.
bool comes_from_conv(Value x, int64_t channels) {
  if (!is_used_once(x)) return false;
  const Node& node = x.node();
  if (const auto* conv = node.op().as<Conv>()) return conv->channels_last;
  const bool is_step =
      node.op().as<Unary>() || (node.op().as<Binary>() && node.input(1).constant());
  return (is_step || keeps_channels(node, channels)) && comes_from_conv(node.input(0), channels);
}

Values hoist_one(Node& node) {
  if (!node.op().is_any<Unary, Binary>() || !is_float(node.output().dtype())) return {};
  const Value x = node.input(0), constant = node.input(1);
  if (constant && !(constant.constant() && is_vector_along(constant, x.shape(), x.rank() - 1)))
    return {};
  const int64_t channels = constant ? constant.type().size().offset() : 1;
  const Node& move = x.node();
  if (channels == 0 || !keeps_channels(move, channels) || !comes_from_conv(x, channels)) return {};

  Graph& graph = node.graph();
  Values inputs = {move.input(0)};
  if (constant) {
    const int64_t width = channels == 1 ? 1 : inputs[0].dim(-1).offset();
    const Value repeated = expand(reshape(constant, {1, channels}), {width / channels, channels});
    inputs.push_back(reshape(repeated, channels == 1 ? Dims{} : Dims{width}));
  }
  const Value result = graph.add(node.op(), inputs);
  graph.set_origin(move.origin());
  return {graph.add(move.op(), {result})};
}

}  // namespace

void hoist_elementwise(Graph& graph) { rewrite(graph, {fold_constants, hoist_one}); }

}  // namespace kiln
