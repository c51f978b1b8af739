#pragma once

#include "compiler/ir/graph.h"

namespace kiln {

/// Does the arithmetic of float16 and bfloat16 nodes in float32, and rounds only where a value
/// leaves a run of such nodes. The model's own casts stay.
void widen_half_floats(Graph& graph);

}  // namespace kiln
