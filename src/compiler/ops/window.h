#pragma once

#include "common/op_defs/window.h"
#include "compiler/ir/graph.h"

namespace kiln {

Types infer(const Conv& op, TypeRules& rules);
Types infer(const Pool& op, TypeRules& rules);

/// The shape of the result of pooling input 0. Even without `ceil_mode`, a window that exceeds the
/// padded input by less than a stride gives one result, which old image models rely on.
Dims pooled_shape(const Window& window, bool channels_last, bool ceil_mode, TypeRules& rules);

/// The bias is a vector along the output channels, or null.
Value conv(const Conv& op, Value x, Value filter, Value bias = {});
Value pool(const Pool& op, Value x);

/// The permutation that moves axis 1 to the end.
Ints channels_last_order(int rank);
Value to_channels_last(Value x);
Value to_channels_first(Value x);

}  // namespace kiln
