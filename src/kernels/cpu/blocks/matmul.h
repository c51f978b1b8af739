#pragma once

#include <cstdint>

#include "common/op_defs/cpu/blocks.h"
#include "kernels/cpu/gemm/block_grid.h"
#include "kernels/cpu/gemm/matmul.h"

namespace kiln::cpu {

BlockGrid split_block_gemm(const GemmShape& shape, int64_t num_threads);

/// As `matmul`, with `packed` in the place of its `packed_b`, once each row is rounded in blocks.
/// A row's results do not depend on the other rows.
void block_matmul(const Matmul& gemm, const BlockPacking& packing, const uint8_t* packed,
                  Workspace& workspace);

}  // namespace kiln::cpu
