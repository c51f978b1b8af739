#pragma once

#include <span>

#include "common/base/workspace.h"
#include "kernels/cpu/simd/axis_view.h"
#include "kernels/portable/resample_taps.h"

namespace kiln::cpu {

/// Writes [outer, taps.size(), inner]. No result may lie outside.
void resample(const AxisView& view, std::span<const portable::Taps<float>> taps, const float* x,
              float* y, Workspace& workspace);

}  // namespace kiln::cpu
