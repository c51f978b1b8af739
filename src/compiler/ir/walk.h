#pragma once

#include "common/base/function_ref.h"
#include "compiler/ir/graph.h"

namespace kiln {

/// Calls `visit` on each region, and then on the graph.
inline void for_each_graph(Graph& graph, FunctionRef<void(Graph&)> visit) {
  for (const Node& node : graph) {
    for (const auto& region : node.regions()) for_each_graph(*region, visit);
  }
  visit(graph);
}

/// In the order that they run, with those in regions.
inline void for_each_node(Graph& graph, FunctionRef<void(Node&)> visit) {
  for (Node& node : graph) {
    for (const auto& region : node.regions()) for_each_node(*region, visit);
    visit(node);
  }
}

}  // namespace kiln
