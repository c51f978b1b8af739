#pragma once

#include "compiler/ir/graph.h"

namespace kiln::gpu {

/// Replaces matmuls, convolutions, resizes and attention by the ops of `common/op_defs/gpu/ops.h`,
/// and leaves each reduction only neighboring axes.
void select_kernels(Graph& graph);

}  // namespace kiln::gpu
