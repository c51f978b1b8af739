#pragma once

#include "kernels/cpu/gemm/block_grid.h"
#include "kernels/cpu/int8/microkernel.h"

namespace kiln::cpu {

/// A block's rows stay in the cache while the weights stream by. Measured on Skylake-SP.
inline constexpr int64_t kMaxIntegerBlockRows = 4 * kSumRows;

/// For a micro-kernel that reads rows where they lie, so that a convolution's windows overlap.
BlockGrid split_integer_gemm(const GemmShape& shape, int64_t num_threads);

/// For one that has a `RowPacker`.
BlockGrid split_packed_integer_gemm(const GemmShape& shape, int64_t num_threads);

}  // namespace kiln::cpu
