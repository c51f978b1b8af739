#pragma once

#include "compiler/ir/graph.h"

namespace kiln {

/// Moves the scales, shifts and activations that follow a rearranged convolution, as a transposed
/// one is, ahead of the rearranging. They can then fold into its weights and its epilogue.
void hoist_elementwise(Graph& graph);

}  // namespace kiln
