#pragma once

#include <string>

#include "compiler/ir/graph.h"

namespace kiln {

/// One line for each node, such as "%3 = transpose(%2) {perm=[1, 0]} : float32[4, n]".
std::string to_text(const Graph& graph);

}  // namespace kiln
