#pragma once

#include <cstdint>

#include "kernels/cpu/simd/bfloat16.h"

namespace kiln::cpu {

/// A packed k x n matrix is a run of panels. Each holds `kPanelWidth` columns, row after row, and
/// zeros fill out the last. The format is the same for every processor.
inline constexpr int64_t kPanelWidth = 16;

/// Distances between neighbors, in elements, as are all strides and sizes in these kernels.
struct MatrixStrides {
  int64_t row = 0;
  int64_t column = 1;
};

int64_t packed_matrix_size(int64_t k, int64_t n);

/// Writes all `packed_matrix_size(k, n)` elements. Kernels are fastest if `packed` is aligned to
/// `kAlignment`. Columns from any multiple `j` of `kPanelWidth` on are themselves a packed matrix,
/// which starts at `packed + j * k`.
void pack_matrix(int64_t k, int64_t n, const float* source, MatrixStrides strides, float* packed);

/// The same in bfloat16, as a matrix of `pair_count(k)` rows: each two rows become one of pairs.
void pack_paired_matrix(int64_t k, int64_t n, const float* source, MatrixStrides strides,
                        Pair* packed);

}  // namespace kiln::cpu
