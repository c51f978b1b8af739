#pragma once

#include <vector>

#include "compiler/quantize/plan.h"
#include "kiln/quantize.h"

// A graph given to these is a float one that is simplified and still has its channels first.

namespace kiln {

/// Whether the options ask for anything.
bool quantizes(const QuantizeOptions& options);

/// Throws if an option says how to do what none asks for. `loses_precision` also counts bfloat16.
void refuse_idle_options(const QuantizeOptions& options, bool loses_precision);

/// What `quantize_graph` would do to each layer. It folds BatchNorms, as that does.
std::vector<LayerPlan> prepare_plans(Graph& graph, const QuantizeOptions& options);

/// Puts `Quantize`, `Dequantize` and `FakeQuantizeRows` around the layers, and narrows their
/// weights.
void quantize_graph(Graph& graph, const QuantizeOptions& options);

}  // namespace kiln
