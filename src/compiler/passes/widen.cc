#include "compiler/passes/widen.h"

#include <algorithm>
#include <unordered_set>

#include "common/op_defs/blocks.h"
#include "common/op_defs/distance.h"
#include "common/op_defs/linear.h"
#include "common/op_defs/normalize.h"
#include "common/op_defs/recurrent.h"
#include "common/op_defs/reduce.h"
#include "common/op_defs/resize.h"
#include "common/op_defs/shape.h"
#include "common/op_defs/window.h"
#include "compiler/ops/elementwise.h"

namespace kiln {
namespace {

bool is_half(Value value) {
  return value && (value.dtype() == DType::kFloat16 || value.dtype() == DType::kBfloat16);
}

/// Whether a change in the last bit of an operand changes the result only slightly.
bool is_smooth_arithmetic(const Op& op) {
  if (const auto* unary = op.as<Unary>()) return !has_jumps(unary->fn);
  if (const auto* binary = op.as<Binary>()) return is_fusable(binary->fn);
  return op.is_any<MatMul, BlockMatMul, Attention, RaggedAttention, Conv, Pool, Reduce, Softmax,
                   LayerNorm, InstanceNorm, Resample, Lstm, Gru, Distance, DistanceGrad>();
}

}  // namespace

void widen_half_floats(Graph& graph) {
  // The roundings that this pass made. It erases none of them.
  std::unordered_set<const Node*> roundings;
  const auto is_rounded = [&](Value value) { return value && roundings.contains(&value.node()); };
  for (auto position = graph.begin(); position != graph.end();) {
    Node& node = *position++;
    if (node.output_count() == 0 || !is_half(node.output())) continue;
    const bool moves_wide_values =
        node.op().is_any<Reshape, Transpose, Expand, Slice, Concat, Pad, Select>() &&
        std::ranges::any_of(node.inputs(), is_rounded);
    if (!moves_wide_values && !is_smooth_arithmetic(node.op())) continue;

    graph.insert_before(node);
    Values inputs = node.inputs();
    for (Value& input : inputs) {
      if (is_half(input)) input = is_rounded(input) ? input.node().input(0) : widened(input);
    }
    const Values results = graph.add_all(node.op(), inputs);
    for (const Value output : node.outputs()) {
      const Value rounded = cast(results[output.index()], output.dtype());
      if (rounded.match<Cast>()) roundings.insert(&rounded.node());
      graph.replace_uses(output, rounded);
      // Layers read the wide value, and find it in a profile by its name.
      if (is_rounded(rounded) && results[output.index()].name().empty())
        results[output.index()].set_name(output.name(), output.name_perm());
    }
    graph.erase(node);
  }
  graph.insert_at_end();
}

}  // namespace kiln
