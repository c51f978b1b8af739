#pragma once

#include <cstdint>

#include "common/op_defs/cpu/blocks.h"
#include "kernels/cpu/gemm/block_grid.h"
#include "kernels/cpu/gemm/kernel_table.h"
#include "kernels/cpu/gemm/matmul.h"

namespace kiln::cpu {

BlockGrid split_block_gemm(const GemmShape& shape, int64_t num_threads);

/// The right operand, and the `input_limit` of its op.
struct BlockWeights {
  BlockPacking packing;
  const uint8_t* packed = nullptr;
  int64_t input_limit = kByteLimit;
};

/// As `matmul`, with `weights` in the place of its `packed_b`, once each row is rounded in blocks.
/// A row's results do not depend on the other rows.
void block_matmul(const Matmul& gemm, const BlockWeights& weights, Workspace& workspace);
/// The same, with a given row of the table.
void block_matmul(const Matmul& gemm, const BlockWeights& weights, const GemmKernel& kernel,
                  Workspace& workspace);

}  // namespace kiln::cpu
