#pragma once

#include <cstdint>

#include "common/op_defs/cpu/weight_only.h"
#include "kernels/cpu/gemm/matmul.h"

// Products with weights that stay narrow in memory. With few rows a product waits on its weights,
// and so gains about as much speed as the weights lose size.

namespace kiln::cpu {

/// As `matmul`, with `packed` in the place of the product's `packed_b`. `k` must be positive.
void narrow_matmul(const Matmul& product, const NarrowFormat& format, const uint8_t* packed,
                   Workspace& workspace);

}  // namespace kiln::cpu
