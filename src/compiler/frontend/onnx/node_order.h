#pragma once

#include "compiler/frontend/onnx/proto.h"

namespace kiln::frontend::onnx {

/// Puts the nodes of a graph and of its subgraphs in an order in which they can run, which is the
/// file's own if that is one, and notes their `captures`. Returns the names that the graph reads
/// but does not define. Throws for a cycle, and for a name that two nodes define.
Names order_nodes(GraphProto& graph);

}  // namespace kiln::frontend::onnx
