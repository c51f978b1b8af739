#pragma once

#include "ir/graph.h"

namespace kiln::gpu {

/// Replaces products, convolutions and attention by the ops of `opset/gpu.h`, and leaves each
/// reduction only neighboring axes.
void select_kernels(Graph& graph);

}  // namespace kiln::gpu
