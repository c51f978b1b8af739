#include <algorithm>

#include "common/op_defs/shape.h"
#include "compiler/backends/cpu/ops.h"
#include "compiler/backends/cpu/passes.h"
#include "compiler/passes/views.h"

namespace kiln::cpu {
namespace {

/// How many copies lie between a view's base and its value.
int copies_between(Value base, Value x) {
  int count = 0;
  for (; x != base; x = x.node().input(0)) count += x.match<Reshape>() ? 0 : 1;
  return count;
}

/// The node as one copy from earlier values, if that spares another copy. Otherwise null.
Value fused_copy(const Node& node) {
  const auto* joined = node.op().as<Concat>();
  if ((!joined && !node.op().is_any<Slice, Transpose, Expand>()) || node.output().rank() == 0)
    return {};
  CopyViews op{.axis = joined ? joined->axis : 0, .shape = node.output().shape()};
  Values bases;
  int spared = joined ? 0 : -1;
  for (const Value part : joined ? node.inputs() : node.outputs()) {
    const Strided found = find_view(part, false);
    op.views.push_back(found.view);
    bases.push_back(found.base);
    spared += copies_between(found.base, part);
  }
  return spared > 0 ? node.graph().add(op, bases) : Value();
}

}  // namespace

void fuse_copies(Graph& graph) {
  // Backward, so that the last of several copies takes in all the others.
  for (auto position = std::prev(graph.end()); position != graph.begin();) {
    Node& node = *--position;
    if (!node.op().is_any<Concat, Slice, Transpose, Expand, Reshape>()) continue;
    graph.insert_before(node);
    if (const Value copy = node.is_used() ? fused_copy(node) : Value())
      graph.replace_uses(node.output(), copy);
    if (node.is_used()) continue;
    ++position;
    graph.erase(node);
  }
  graph.insert_at_end();
}

}  // namespace kiln::cpu
