#pragma once

#include "common/op_defs/cpu/blocks.h"
#include "kernels/cpu/gemm/matmul.h"

namespace kiln::cpu {

/// As `matmul`, with `packed` in the place of its `packed_b`. The weights are widened as they are
/// used, and nothing is rounded to integers.
void float_block_matmul(const Matmul& gemm, const BlockPacking& packing, const uint8_t* packed,
                        Workspace& workspace);

}  // namespace kiln::cpu
