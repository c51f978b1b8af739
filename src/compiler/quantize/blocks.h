#pragma once

#include "compiler/quantize/plan.h"

namespace kiln {

/// Whether the options ask for matmuls whose weights and inputs are both integers in blocks.
bool asks_for_blocks(const QuantizeOptions& options);

/// Replaces the layers that are planned in blocks, and the embeddings that are tied to them or are
/// large. Those layers' nodes are erased.
void quantize_in_blocks(const std::vector<LayerPlan>& plans, const QuantizeOptions& options);

/// Has the matmuls that the model stores in blocks round their inputs.
void round_inputs_of_blocks(Graph& graph, const QuantizeOptions& options);

}  // namespace kiln
