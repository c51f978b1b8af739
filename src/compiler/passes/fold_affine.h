#pragma once

#include "compiler/ir/graph.h"

namespace kiln {

/// Folds constant scales and shifts of each channel, such as BatchNorm's, into the weights and the
/// bias of the float32 convolution or matmul before them.
void fold_affine(Graph& graph);

}  // namespace kiln
