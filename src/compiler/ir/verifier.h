#pragma once

#include "compiler/ir/graph.h"

namespace kiln {

/// Checks that values and symbols are defined before their uses, that the lists of uses are right,
/// and that each type is what its rule gives. Only a faulty pass can break these, so a violation
/// throws `std::logic_error`.
void verify_graph(Graph& graph);

/// The symbols that a node's types and attributes mention, its own new ones included. Regions are
/// not entered.
std::vector<int> symbols_of(const Node& node);

}  // namespace kiln
