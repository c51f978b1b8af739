#pragma once

#include "compiler/ir/graph.h"

namespace kiln {

/// Removes the nodes that no output, effect or run-time check depends on.
void remove_dead_code(Graph& graph);

/// Merges nodes that apply the same op to the same inputs, and small constants that are equal.
void merge_common_subexpressions(Graph& graph);

}  // namespace kiln
