#include <algorithm>

#include "common/op_defs/normalize.h"
#include "compiler/backends/cpu/ops.h"
#include "compiler/backends/cpu/passes.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/window.h"
#include "compiler/passes/moves.h"
#include "compiler/passes/patterns.h"

// Exporters write a group norm as a norm of the rows of [batch, groups, the rest], and an instance
// norm sometimes as a norm of the last axis. Either would have the channels moved to the front and
// back between two convolutions.

namespace kiln::cpu {
namespace {

using Rewritten = std::optional<Value>;

/// Whether a convolution soon reads it, with its axes as they are.
bool feeds_conv(Value x, int& nodes_left) {
  return std::ranges::any_of(x.uses(), [&](Value::Use use) {
    const Op& op = use.user->op();
    if (op.as<Conv>()) return use.input == 0 && !op.as<Conv>()->channels_last;
    if (--nodes_left <= 0) return false;
    return (is_elementwise(op) || op.is_any<Pad, Resample, Reshape>()) &&
           (!op.as<Reshape>() || use.user->output().rank() >= 3) &&
           feeds_conv(use.user->output(), nodes_left);
  });
}

/// `gain` and `bias` are null, or have an element for each group.
Rewritten as_group_norm(const Node& norm, float epsilon, Value gain, Value bias) {
  const Value rows = norm.input(0);
  const Value x = rows.match<Reshape>() ? rows.node().input(0) : rows;
  if (rows.dtype() != DType::kFloat32 || rows.rank() != 3 || x.rank() < 3 ||
      x.dim(0) != rows.dim(0)) {
    return std::nullopt;
  }
  const int64_t groups = rows.dim(1).constant().value_or(0),
                channels = x.dim(1).constant().value_or(0);
  if (groups == 0 || channels == 0 || channels % groups != 0) return std::nullopt;
  const int64_t size = channels / groups;
  const auto by_channel = [&](Value v) {
    return v ? flatten(expand(unsqueeze(v, {1}), {groups, size}), 0, 2) : v;
  };
  const Value y = x.graph().add(GroupNorm{epsilon, size},
                                {to_channels_last(x), by_channel(gain), by_channel(bias)});
  return reshape(to_channels_first(y), rows.shape());
}

Rewritten from_instance_norm(Match<InstanceNorm> norm) {
  if (norm.op.channels_last || !norm.input(0).match<Reshape>()) return std::nullopt;
  // The result must return to the image's shape, or nothing is gained.
  const Dims& image = norm.input(0).node().input(0).shape();
  const auto restores = [&](Value::Use use) {
    return use.user->op().as<Reshape>() && use.user->output().shape() == image;
  };
  if (!std::ranges::all_of(norm.output().uses(), restores)) return std::nullopt;
  return as_group_norm(norm.node, norm.op.epsilon, norm.input(1), norm.input(2));
}

Rewritten from_layer_norm(Match<LayerNorm> norm) {
  int nodes_left = 24;
  if (!norm.op.center || norm.input(1) || norm.input(2) || !feeds_conv(norm.output(), nodes_left))
    return std::nullopt;
  return as_group_norm(norm.node, norm.op.epsilon, {}, {});
}

}  // namespace

void recognize_group_norms(Graph& graph) {
  rewrite(graph, {from_instance_norm, from_layer_norm, merge_reshapes});
}

std::optional<Value> absorb_into_group_norm(Match<Binary> match) {
  const auto norm = match.input(0).match_sole<GroupNorm>();
  const BinaryFn fn = match.op.fn;
  if (!norm || (fn != BinaryFn::kMul && fn != BinaryFn::kAdd) ||
      adds_rounding_offset(match.output()) ||
      !is_vector_along(match.input(1), norm->output().shape(), norm->output().rank() - 1)) {
    return std::nullopt;
  }
  const Value vector = as_vector(match.input(1), norm->output().dim(-1));
  Value gain = norm->input(1), bias = norm->input(2);
  if (fn == BinaryFn::kMul) gain = gain ? gain * vector : vector;
  if (bias || fn == BinaryFn::kAdd) bias = bias ? binary(fn, bias, vector) : vector;
  match.node.graph().set_origin(norm->node.origin());
  return match.node.graph().add(norm->op, {norm->input(0), gain, bias});
}

}  // namespace kiln::cpu
