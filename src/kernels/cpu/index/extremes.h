#pragma once

#include <cstdint>

#include "common/base/workspace.h"
#include "kernels/cpu/simd/axis_view.h"

// The ops of the same names, on floats, along an axis that is not empty and has under 2^31
// elements.

namespace kiln::cpu {

void arg_extreme(const AxisView& view, bool largest, bool last, const float* x, int64_t* y,
                 Workspace& workspace);

/// `y` is [outer, k, inner], for a positive `k`.
void top_k(const AxisView& view, int64_t k, bool largest, const float* x, int64_t* y,
           Workspace& workspace);

}  // namespace kiln::cpu
