#pragma once

#include <vector>

#include "kiln/compiler.h"
#include "provider/graph.h"

namespace kiln::provider {

struct Claim {
  Part part;
  Package package;
};

/// Compiles as much of the graph as Kiln can, in few parts. No path leaves a part and comes back to
/// it. The log says why any other node is left to ONNX Runtime.
std::vector<Claim> claim_parts(const HostGraph& graph, const CompileOptions& options,
                               const OrtLogger* logger);

}  // namespace kiln::provider
