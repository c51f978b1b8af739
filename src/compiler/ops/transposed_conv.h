#pragma once

#include "common/op_defs/window.h"
#include "compiler/ir/graph.h"

namespace kiln {

/// Spreads each pixel of `x`, [batch, channels, spatial...], over a window of the result. The
/// filter is [input channels, output channels / groups, window...], and the bias may be null. The
/// window's padding crops the result, or extends it where negative.
Value transposed_conv(const Window& window, int64_t groups, Value x, Value filter, Value bias);

}  // namespace kiln
