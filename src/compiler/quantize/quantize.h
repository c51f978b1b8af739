#pragma once

#include <vector>

#include "compiler/ir/graph.h"
#include "kiln/quantize.h"

// A graph given to these is a float one that is simplified and still has its channels first.

namespace kiln {

/// Whether the options ask for anything.
bool quantizes(const QuantizeOptions& options);

/// For options that ask for nothing: throws if one of them says how to quantize.
void refuse_idle_options(const QuantizeOptions& options);

/// What `quantize_graph` would do to each layer. It folds BatchNorms, as that does.
std::vector<QuantizableLayer> list_layers(Graph& graph, const QuantizeOptions& options);

/// Puts `Quantize`, `Dequantize` and `FakeQuantizeRows` around the layers, and narrows their
/// weights.
void quantize_graph(Graph& graph, const QuantizeOptions& options);

}  // namespace kiln
