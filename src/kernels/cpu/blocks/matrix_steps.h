#pragma once

#include <cstdint>

#include "kernels/cpu/blocks/packing.h"
#include "kernels/cpu/blocks/rounding.h"

// What vectors do before and after a matrix unit's product with one block of a panel.

namespace kiln::cpu {

/// Turns a block's lines of nibbles into lines of bytes.
void unpack_nibbles(const uint8_t* lines, uint8_t* bytes);

/// Applies the zero points and both scales to `products`, and adds them to `sums`. Each is
/// [rows][kPanelWidth]. The sums get the bits that a dot product's kernel gives them.
void add_scaled_products(const BlockPacking& packing, const uint8_t* block, const RoundedBlock* a,
                         int64_t rows, const int32_t* products, float* sums);

}  // namespace kiln::cpu
