#pragma once

#include "compiler/ir/graph.h"

namespace kiln {

/// Folds constants, and applies the identities of arithmetic and of shapes that keep every value.
/// It leaves the constant of a commutative op on the right, which later passes rely on.
void simplify(Graph& graph);

}  // namespace kiln
