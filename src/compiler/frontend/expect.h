#pragma once

#include <string_view>

#include "compiler/ir/graph.h"

// Checks for importers that take an operand apart before any type rule sees it. `name` is the one
// in the operator's specification. A null value passes, as an optional input that was left out.

namespace kiln::frontend {

void expect_float(Value x, std::string_view name);
void expect_integer(Value x, std::string_view name);
void expect_rank(Value x, int rank, std::string_view name);
void expect_shape(Value x, const Dims& shape, std::string_view name);
void expect_broadcasts_to(Value x, const Dims& shape, std::string_view name);

/// `size / parts`, with the requirement that nothing remains. `what` names the size.
Dim exact_quotient(Graph& graph, const Dim& size, const Dim& parts, std::string_view what);

}  // namespace kiln::frontend
