#pragma once

#include "compiler/ir/graph.h"

namespace kiln::cpu {

/// Whether this is one of the ops of `common/op_defs/window_gradients.h`, in a form that has a
/// tuned kernel.
bool has_tuned_gradient(const Node& node);

/// Fuses each comparison with a constant into the selection between a value and zero that it feeds.
void fuse_threshold_backward(Graph& graph);

}  // namespace kiln::cpu
