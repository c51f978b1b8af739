#include "compiler/passes/trace_points.h"

#include <algorithm>

#include "common/op_defs/shape.h"
#include "compiler/ops/trace.h"

namespace kiln {

void bypass_traced_transposes(Graph& graph) {
  const auto is_trace = [](Value::Use use) { return use.user->op().as<TracePoint>() != nullptr; };
  for (auto position = graph.begin(); position != graph.end();) {
    Node& node = *position++;
    if (!node.op().as<TracePoint>()) continue;
    const auto moved = node.input(0).match<Transpose>();
    if (!moved || !std::ranges::all_of(moved->output().uses(), is_trace)) continue;
    graph.insert_before(node);
    graph.add_all(node.op(), {moved->input(0)});
    graph.erase(node);
    if (!moved->node.is_used()) graph.erase(moved->node);
  }
  graph.insert_at_end();
}

}  // namespace kiln
