#pragma once

#include <memory>

#include "compiler/ir/graph.h"

namespace kiln {

/// Adds to `graph` what `node` does to `inputs`, with its origin, its names and its regions. The
/// two graphs must share their symbols, as `Graph::new_region` arranges.
Values clone_node(const Node& node, Graph& graph, Values inputs);

/// Shares the original's symbols, and knows and requires all that it does of them.
std::unique_ptr<Graph> clone_graph(Graph& original);

}  // namespace kiln
