#pragma once

#include "common/base/workspace.h"
#include "kernels/cpu/simd/axis_view.h"

namespace kiln::cpu {

/// `Cumulative`'s sums of floats. They are kept in double, and have the portable kernel's bits.
void running_sum(const AxisView& view, bool exclusive, bool reverse, const float* x, float* y,
                 Workspace& workspace);

}  // namespace kiln::cpu
