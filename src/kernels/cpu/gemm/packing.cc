#include "kernels/cpu/gemm/packing.h"

#include <algorithm>
#include <cstring>

#include "common/base/integer.h"
#include "kernels/cpu/nn/transpose.h"

namespace kiln::cpu {

int64_t packed_matrix_size(int64_t k, int64_t n) {
  return checked_mul(k, round_up(n, kPanelWidth));
}

void pack_matrix(int64_t k, int64_t n, const float* source, MatrixStrides strides, float* packed) {
  if (strides.row == 1 && k >= kPanelWidth) {
    // Each whole panel is the transpose of part of the source.
    for (; n >= kPanelWidth; n -= kPanelWidth, packed += k * kPanelWidth) {
      transpose_matrix(kPanelWidth, k, source, strides.column, packed, kPanelWidth);
      source += kPanelWidth * strides.column;
    }
  }

  // A band of rows at a time, so that a wide source is read in a few sequential streams.
  const int64_t band = strides.column == 1 ? 16 : k;
  for (int64_t first_row = 0; first_row < k; first_row += band) {
    for (int64_t column = 0; column < n; column += kPanelWidth) {
      const int64_t width = std::min(n - column, kPanelWidth);
      for (int64_t row = first_row; row < std::min(first_row + band, k); ++row) {
        const float* from = source + row * strides.row + column * strides.column;
        float* to = packed + column * k + row * kPanelWidth;
        if (width < kPanelWidth) {
          std::fill_n(to, kPanelWidth, 0.0f);
          for (int64_t j = 0; j < width; ++j) to[j] = from[j * strides.column];
        } else if (strides.column == 1) {
          std::memcpy(to, from, kPanelWidth * sizeof(float));
        } else {
          for (int64_t j = 0; j < kPanelWidth; ++j) to[j] = from[j * strides.column];
        }
      }
    }
  }
}

void pack_paired_matrix(int64_t k, int64_t n, const float* source, MatrixStrides strides,
                        Pair* packed) {
  constexpr int64_t kBand = 64;
  float band[kBand * kPanelWidth];
  for (int64_t row = 0; row < k; row += kBand) {
    const int64_t rows = std::min(k - row, kBand);
    for (int64_t column = 0; column < n; column += kPanelWidth) {
      pack_matrix(rows, std::min(n - column, kPanelWidth),
                  source + row * strides.row + column * strides.column, strides, band);
      round_row_pairs(rows, kPanelWidth, band,
                      packed + column * pair_count(k) + row / 2 * kPanelWidth);
    }
  }
}

}  // namespace kiln::cpu
