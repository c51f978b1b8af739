#pragma once

#include "ir/graph.h"
#include "opset/window_gradients.h"

namespace kiln {

Types infer(const ConvFilterGrad& op, TypeRules& rules);
Types infer(const PoolGrad& op, TypeRules& rules);

Value decompose(const ConvFilterGrad& op, const Values& inputs);
Value decompose(const PoolGrad& op, const Values& inputs);

/// Moves axis 1 to the end, and back.
Value to_channels_last(Value x);
Value to_channels_first(Value x);

}  // namespace kiln
