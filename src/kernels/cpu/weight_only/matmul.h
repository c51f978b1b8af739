#pragma once

#include <cstdint>

#include "common/op_defs/cpu/weight_only.h"
#include "kernels/cpu/gemm/block_grid.h"
#include "kernels/cpu/gemm/matmul.h"

// Matmuls with weights that stay compressed in memory. With few rows a matmul waits on its weights,
// and so gains about as much speed as the weights lose size.

namespace kiln::cpu {

BlockGrid split_weight_only_gemm(const GemmShape& shape, int64_t num_threads);

/// As `matmul`, with `packed` in the place of the matmul's `packed_b`. `k` must be positive.
void weight_only_matmul(const Matmul& gemm, const WeightOnlyFormat& format, const uint8_t* packed,
                        Workspace& workspace);

}  // namespace kiln::cpu
