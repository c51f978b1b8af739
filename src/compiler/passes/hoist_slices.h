#pragma once

#include "compiler/ir/graph.h"

namespace kiln {

/// Where only one slice of a result is ever read, computes just that slice, and so on upstream. A
/// classifier that reads one token thus skips most of its last layer.
void hoist_slices(Graph& graph);

}  // namespace kiln
