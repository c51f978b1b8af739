#pragma once

#include <cstdint>

#include "common/op_defs/cpu/weight_only.h"
#include "kernels/cpu/gemm/block_grid.h"
#include "kernels/cpu/gemm/matmul.h"

// Matmuls with weights that stay compressed in memory. With few rows a matmul waits on its weights,
// and so gains about as much speed as the weights lose size.

namespace kiln::cpu {

BlockGrid split_weight_only_gemm(const GemmShape& shape, int64_t num_threads);

/// Writes some panels of float32 weights, of which the first begins at `column`.
using WidenPanels = FunctionRef<void(int64_t column, int64_t panels, float* floats)>;

/// As `matmul`, for weights that are made a few panels at a time. `k` must be positive.
void widening_matmul(const Matmul& gemm, BlockGrid (*split)(const GemmShape&, int64_t num_threads),
                     WidenPanels widen, Workspace& workspace);

/// As `matmul`, with `packed` in the place of the matmul's `packed_b`. `k` must be positive.
void weight_only_matmul(const Matmul& gemm, const WeightOnlyFormat& format, const uint8_t* packed,
                        Workspace& workspace);

}  // namespace kiln::cpu
