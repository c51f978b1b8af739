#pragma once

#include <cstdint>
#include <span>

#include "common/base/workspace.h"

namespace kiln::cpu {

inline constexpr int kMaxTransposeRank = 16;

/// Permutes a dense tensor of any 4-byte type. `shape` is the input's, and the output's axis `i` is
/// the input's axis `permutation[i]`. The buffers must not overlap.
void transpose(std::span<const int64_t> shape, std::span<const int64_t> permutation, const void* x,
               void* y, Workspace& workspace);

/// y[column * y_stride + row] = x[row * x_stride + column], on the calling thread.
void transpose_matrix(int64_t rows, int64_t columns, const float* x, int64_t x_stride, float* y,
                      int64_t y_stride);

}  // namespace kiln::cpu
