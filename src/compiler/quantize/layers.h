#pragma once

#include "compiler/quantize/activations.h"
#include "compiler/quantize/plan.h"

namespace kiln {

/// Replaces a layer and its bias by their quantized form, if the plan calls for one.
void quantize_layer(const LayerPlan& plan, const QuantizeOptions& options,
                    StaticActivations& activations);

}  // namespace kiln
