#pragma once

#include <cstdint>

#include "common/base/workspace.h"
#include "kernels/cpu/simd/axis_view.h"

namespace kiln::cpu {

enum class Reduction : uint8_t { kSum, kMean, kMax, kMin };

/// Reduces the view's middle axis, so `y` is [outer, inner]. The maximum and minimum propagate NaN.
/// An empty axis gives 0, NaN, -inf and +inf in turn.
void reduce(Reduction reduction, const AxisView& view, const float* x, float* y,
            Workspace& workspace);

bool all_finite(const float* x, int64_t count);

}  // namespace kiln::cpu
