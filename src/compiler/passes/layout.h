#pragma once

#include "common/base/function_ref.h"
#include "compiler/ir/graph.h"

namespace kiln {

/// Gives the channels-last form to the convolutions, pools and instance norms that `wants` picks,
/// between explicit transposes. Each transpose behind such a node then sinks through the ops that
/// follow, until it meets its inverse or an op that needs the model's own layout.
void use_channels_last(Graph& graph, FunctionRef<bool(const Node&)> wants);

}  // namespace kiln
