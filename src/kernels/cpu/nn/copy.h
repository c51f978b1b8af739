#pragma once

#include <cstdint>

#include "common/base/workspace.h"
#include "kernels/cpu/gemm/packing.h"
#include "kernels/portable/strided.h"

// In each of these, the buffers must not overlap, and the source's strides may be zero or negative.

namespace kiln::cpu {

/// As `portable::copy_strided`, in parallel. It serves slices, transposes and broadcasts alike.
void copy_strided(portable::LoopNest loops, DType dtype, void* target, const void* source,
                  Workspace& workspace);

/// y[row * y_stride + column] = x[row * strides.row + column * strides.column]
void copy_matrix(int64_t rows, int64_t columns, const float* x, MatrixStrides strides, float* y,
                 int64_t y_stride, Workspace& workspace);

/// Permutes a dense tensor. The output's axis `i` is the input's axis `permutation[i]`.
void transpose(const TensorView& x, IntsView permutation, void* y, Workspace& workspace);

}  // namespace kiln::cpu
