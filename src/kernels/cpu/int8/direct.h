#pragma once

#include <cstdint>

#include "common/base/workspace.h"
#include "kernels/cpu/int8/conv.h"

namespace kiln::cpu {

/// What a matmul's rows may each have of their own. The convolution's `input_scale` then has a
/// scale of 1, or a zero point of 0.
struct RowScales {
  const float* scales = nullptr;
  const uint8_t* zero_points = nullptr;
};

/// Runs a convolution that is not depthwise, as a GEMM whose rows are the input's windows.
void integer_convolve_direct(const IntegerConv& conv, RowScales row_scales, Workspace& workspace);

}  // namespace kiln::cpu
