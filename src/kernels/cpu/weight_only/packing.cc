#include "kernels/cpu/weight_only/packing.h"

#include <algorithm>

#include "common/base/integer.h"

namespace kiln::cpu {
namespace {

using Element = WeightOnlyFormat::Element;

void pack_weight_only_column(const WeightOnlyFormat& format, const WeightOnlyMatrix& matrix,
                             int64_t column, uint8_t* panel) {
  const int64_t lane = column % kPanelWidth;
  for (int64_t row = 0; row < matrix.k; ++row) {
    const int64_t at = row * matrix.n + column;
    if (!format.is_integer()) {
      reinterpret_cast<uint16_t*>(panel)[row * kPanelWidth + lane] =
          static_cast<const uint16_t*>(matrix.elements)[at];
      continue;
    }
    const int64_t within = row % format.block_rows;
    uint8_t* block = panel + row / format.block_rows * block_bytes(format);
    if (within == 0) {
      const int64_t shared = row / format.block_rows * matrix.n + column;
      reinterpret_cast<float*>(block)[lane] = matrix.scales[shared];
      block[kBlockZeroPointsAt + lane] = matrix.zero_points[shared];
    }
    const uint8_t level = static_cast<const uint8_t*>(matrix.elements)[at];
    if (format.element == Element::kByte) {
      block[kBlockRowsAt + within * kPanelWidth + lane] = level;
    } else {
      block[kBlockRowsAt + within / 2 * kPanelWidth + lane] |= level << within % 2 * 4;
    }
  }
}

}  // namespace

int64_t block_bytes(const WeightOnlyFormat& format) {
  const int64_t lines =
      format.element == Element::kByte ? format.block_rows : (format.block_rows + 1) / 2;
  return kBlockRowsAt + lines * kPanelWidth;
}

int64_t panel_bytes(const WeightOnlyFormat& format, int64_t k) {
  return format.is_integer() ? ceil_div(k, format.block_rows) * block_bytes(format)
                             : k * kPanelWidth * int64_t{sizeof(uint16_t)};
}

int64_t packed_weight_only_bytes(const WeightOnlyFormat& format, int64_t k, int64_t n) {
  return ceil_div(n, kPanelWidth) * panel_bytes(format, k);
}

void pack_weight_only(const WeightOnlyFormat& format, const WeightOnlyMatrix& matrix,
                      uint8_t* packed) {
  std::fill_n(packed, packed_weight_only_bytes(format, matrix.k, matrix.n), 0);
  for (int64_t column = 0; column < matrix.n; ++column) {
    pack_weight_only_column(format, matrix, column,
                            packed + column / kPanelWidth * panel_bytes(format, matrix.k));
  }
}

}  // namespace kiln::cpu
