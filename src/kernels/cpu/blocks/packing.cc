#include "kernels/cpu/blocks/packing.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "kernels/cpu/int8/format.h"
#include "kernels/cpu/simd/float16.h"

namespace kiln::cpu {
namespace {

void narrow_scales(const BlockMatrix& matrix, int64_t row, std::span<uint16_t> halves) {
  narrow_to_float16(matrix.scales + row * halves.size(), halves.data(), std::ssize(halves));
}

bool has_half_scales(const BlockMatrix& matrix) {
  std::vector<uint16_t> halves(matrix.format.blocks());
  std::vector<float> restored(halves.size());
  for (int64_t row = 0; row < matrix.rows; ++row) {
    narrow_scales(matrix, row, halves);
    widen_halves(DType::kFloat16, halves.data(), restored.data(), std::ssize(halves));
    if (!std::equal(restored.begin(), restored.end(), matrix.scales + row * halves.size()))
      return false;
  }
  return true;
}

/// Moves one column's 32 levels from their order in a row to their places in a block's lines.
void spread_levels(int64_t bits, const uint8_t* levels, uint8_t* lines) {
  for (int64_t line = 0; line < bits; ++line, levels += kQuad, lines += BlockLayout::kLineBytes) {
    for (int i = 0; i < kQuad; ++i) {
      const auto nibble = [&](int index) { return levels[index / 2] >> index % 2 * 4 & 15; };
      lines[i] = bits == 8 ? levels[i] : nibble(i) | nibble(kQuad + i) << 4;
    }
  }
}

}  // namespace

BlockPacking choose_packing(const BlockMatrix& matrix) {
  const int64_t blocks = matrix.rows * matrix.format.blocks();
  const auto is_off_center = [&](uint8_t level) { return level != matrix.format.middle(); };
  return {.bits = matrix.format.bits,
          .has_zero_points =
              matrix.zero_points &&
              std::any_of(matrix.zero_points, matrix.zero_points + blocks, is_off_center),
          .has_half_scales = has_half_scales(matrix)};
}

void pack_blocks(const BlockPacking& packing, const BlockMatrix& matrix, uint8_t* packed) {
  const BlockFormat& format = matrix.format;
  const BlockLayout layout(packing, format.depth);
  std::vector<uint16_t> halves(format.blocks());
  std::fill_n(packed, layout.size(matrix.rows), 0);
  for (int64_t column = 0; column < matrix.rows; ++column) {
    const int64_t lane = column % kPanelWidth;
    uint8_t* block = packed + column / kPanelWidth * layout.panel_size();
    narrow_scales(matrix, column, halves);
    for (int64_t k = 0; k < format.depth; k += kActivationBlock, block += layout.block_size) {
      const int64_t shared = column * format.blocks() + k / format.block_size;
      if (packing.has_half_scales) {
        std::memcpy(block + lane * sizeof(uint16_t), &halves[k / format.block_size],
                    sizeof(uint16_t));
      } else {
        std::memcpy(block + lane * sizeof(float), matrix.scales + shared, sizeof(float));
      }
      if (packing.has_zero_points) block[layout.zero_points + lane] = matrix.zero_points[shared];
      spread_levels(format.bits, matrix.levels + column * format.row_bytes() + k * format.bits / 8,
                    block + layout.lines + lane * kQuad);
    }
  }
}

void unpack_column(const BlockPacking& packing, const uint8_t* packed, int64_t k, int64_t column,
                   float* values) {
  const BlockLayout layout(packing, k);
  const int64_t lane = column % kPanelWidth;
  const uint8_t* block = packed + column / kPanelWidth * layout.panel_size();
  for (int64_t first = 0; first < k; first += kActivationBlock, block += layout.block_size) {
    float scale = 0;
    if (packing.has_half_scales) {
      widen_halves(DType::kFloat16, reinterpret_cast<const uint16_t*>(block) + lane, &scale, 1);
    } else {
      scale = reinterpret_cast<const float*>(block)[lane];
    }
    const int zero =
        packing.has_zero_points ? block[layout.zero_points + lane] : 1 << (packing.bits - 1);
    for (int64_t i = 0; i < std::min(kActivationBlock, k - first); ++i) {
      const int64_t quad = i / kQuad, line = packing.bits == 8 ? quad : quad / 2;
      const int byte =
          block[layout.lines + line * BlockLayout::kLineBytes + lane * kQuad + i % kQuad];
      const int level = packing.bits == 8 ? byte : byte >> quad % 2 * 4 & 15;
      values[first + i] = static_cast<float>(level - zero) * scale;
    }
  }
}

}  // namespace kiln::cpu
