#pragma once

#include "common/base/workspace.h"
#include "kernels/cpu/simd/axis_view.h"

namespace kiln::cpu {

/// Along the view's middle axis; `y` may be `x`. As with the formula, a line that holds NaN or
/// +inf, or nothing but -inf, gives NaN.
void softmax(const AxisView& view, const float* x, float* y, Workspace& workspace);
void log_softmax(const AxisView& view, const float* x, float* y, Workspace& workspace);

}  // namespace kiln::cpu
