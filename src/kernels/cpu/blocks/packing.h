#pragma once

#include <cstdint>

#include "common/base/integer.h"
#include "common/op_defs/cpu/blocks.h"
#include "kernels/cpu/gemm/packing.h"

// The layout that `BlockPacking` describes.

namespace kiln::cpu {

/// Sizes and offsets are in bytes.
struct BlockLayout {
  static constexpr int64_t kLineBytes = 64;

  BlockLayout(const BlockPacking& packing, int64_t k)
      : zero_points(kPanelWidth * (packing.has_half_scales ? 2 : 4)),
        lines(zero_points + (packing.has_zero_points ? kPanelWidth : 0)),
        block_size(lines + packing.bits * kLineBytes),
        blocks(ceil_div(k, kActivationBlock)) {}

  int64_t panel_size() const { return blocks * block_size; }
  int64_t size(int64_t n) const { return ceil_div(n, kPanelWidth) * panel_size(); }

  /// Within a block, which begins with its scales.
  int64_t zero_points;
  int64_t lines;
  int64_t block_size;
  /// In a panel.
  int64_t blocks;
};

/// The operands that `BlockFormat` describes. Each of its rows becomes a column.
struct BlockMatrix {
  BlockFormat format;
  int64_t rows = 0;
  const uint8_t* levels = nullptr;
  const float* scales = nullptr;
  const uint8_t* zero_points = nullptr;
};

/// Whether such a matrix can be packed.
inline bool is_packable(const BlockFormat& format) {
  return (format.bits == 4 || format.bits == 8) && format.block_size % kActivationBlock == 0;
}

/// The smallest that holds the matrix exactly.
BlockPacking choose_packing(const BlockMatrix& matrix);

void pack_blocks(const BlockPacking& packing, const BlockMatrix& matrix, uint8_t* packed);

/// Writes the `k` numbers that one column stands for.
void unpack_column(const BlockPacking& packing, const uint8_t* packed, int64_t k, int64_t column,
                   float* values);

}  // namespace kiln::cpu
