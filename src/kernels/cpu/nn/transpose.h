#pragma once

#include <cstdint>

namespace kiln::cpu {

/// y[column * y_stride + row] = x[row * x_stride + column], on the calling thread.
void transpose_matrix(int64_t rows, int64_t columns, const float* x, int64_t x_stride, float* y,
                      int64_t y_stride);

}  // namespace kiln::cpu
