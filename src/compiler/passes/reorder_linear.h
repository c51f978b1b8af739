#pragma once

#include "compiler/ir/graph.h"

// Linear ops in a row give the same result in a cheaper order.

namespace kiln {

/// Runs 1x1 convolutions where the image is smallest: before it is enlarged, and after it is
/// averaged down. Channels must still be first.
void shrink_pointwise_convs(Graph& graph);

/// Multiplies the weights of two layers with nothing between them, if one layer is then less work.
/// Convolutions must have their channels last.
void merge_linear_layers(Graph& graph);

}  // namespace kiln
