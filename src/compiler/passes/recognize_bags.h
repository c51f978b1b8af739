#pragma once

#include "compiler/ir/graph.h"

// `EmbeddingBag` has no gradient and no decomposition, so these are not part of `recognize`. Each
// takes a simplified graph.

namespace kiln {

/// Finds the loops that PyTorch exports for `nn.EmbeddingBag`.
void recognize_bag_loops(Graph& graph);

/// Finds sums and means of looked-up rows, and any other lookup in a row-wise quantized table. It
/// comes second, since it would change the bodies of those loops.
void recognize_bags(Graph& graph);

}  // namespace kiln
