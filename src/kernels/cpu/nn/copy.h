#pragma once

#include <cstdint>

#include "common/base/workspace.h"
#include "kernels/cpu/gemm/packing.h"

namespace kiln::cpu {

/// y[row * y_stride + column] = x[row * strides.row + column * strides.column]. The strides of `x`
/// may be zero or negative. The buffers must not overlap.
void copy_matrix(int64_t rows, int64_t columns, const float* x, MatrixStrides strides, float* y,
                 int64_t y_stride, Workspace& workspace);

}  // namespace kiln::cpu
