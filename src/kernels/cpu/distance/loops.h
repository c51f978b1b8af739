#pragma once

#include <cstdint>

#include "kernels/cpu/distance/distance.h"
#include "kernels/cpu/gemm/blocking.h"

// The vector loops of the distance kernels. Each works on one block of pairs, on the calling
// thread.
//
// Large L2 problems are GEMMs, by |a - b|^2 = |a|^2 + |b|^2 - 2 a.b. That sum's rounding
// error is in proportion to |a|^2 + |b|^2, and not to the result, so two measures keep it small:
// - The rows are moved by a common center, which changes no distance but shortens them.
// - A pair that is still near, for the lengths of its moved rows, is left out of the GEMM, and
//   computed from the differences of its original rows. So is any pair that is not finite.
//
// Large L1 problems may use |a - b| = 2 max(a, b) - a - b, which takes two operations for each term
// rather than three. Near pairs are again computed from their differences. The rows are not moved,
// so sums of small integers stay exact.

namespace kiln::cpu {

/// The most rows of b in a block that is packed.
inline constexpr int64_t kMaxPackedColumns = 512;

/// Shorter rows, or fewer, are quicker without the GEMM. Measured on Skylake-SP.
inline bool suits_gemm(const RowPairs& pairs) {
  return pairs.metric != Metric::kL1 && pairs.k >= 32 && pairs.m >= 16 && pairs.n >= 16;
}

inline RowPairs block_of(const RowPairs& pairs, IndexRange rows, IndexRange columns) {
  return {pairs.metric,
          rows.size(),
          columns.size(),
          pairs.k,
          pairs.a + rows.begin * pairs.k,
          pairs.b + columns.begin * pairs.k};
}

/// The squared lengths of a block's rows, once they are moved by the center.
struct SquaredLengths {
  const float* a;
  const float* b;
};

/// A block whose terms are to be added to some columns of `da` and `db`.
struct GradientBlock {
  /// The weights of these pairs fill an eighth of Skylake-SP's L2 cache.
  static constexpr int64_t kMaxRows = 128;
  static constexpr int64_t kMaxColumns = 256;

  RowPairs pairs;
  DistanceGradients operands;
  int64_t pair_stride;  ///< Of `g` and `d`.
  IndexRange depth;     ///< The columns to add to. It starts at a panel.
  float* weights;       ///< Scratch memory: [kMaxRows][kMaxColumns].
};

struct DistanceLoops {
  /// One pair at a time, which needs no packing.
  void (*measure_pairs)(const RowPairs& pairs, float* d, int64_t d_stride);
  /// In tiles. `packed_b` is the transpose of b, from `pack_matrix`.
  void (*measure_tiles)(const RowPairs& pairs, const float* packed_b, float* d, int64_t d_stride);
  /// Whether the problem is a large L1 one, and a sample of its pairs has few near ones.
  bool (*suits_maxima)(const RowPairs& pairs);
  /// Like `measure_tiles`, and right for any L1 problem.
  void (*measure_by_maxima)(const RowPairs& pairs, const float* packed_b, float* d,
                            int64_t d_stride);
  /// Adds all of a block's terms.
  void (*add_gradients)(const GradientBlock& block);

  /// A point among `rows`, of `k` finite elements.
  void (*find_center)(int64_t rows, int64_t k, const float* x, float* center);
  /// Writes center - x, and its rows' squared lengths.
  void (*move_rows)(int64_t rows, int64_t k, const float* x, const float* center, float* moved,
                    float* lengths);
  /// The same, but writes a packed matrix.
  void (*move_and_pack_rows)(int64_t rows, int64_t k, const float* x, const float* center,
                             float* packed, float* lengths);
  /// Turns the products of the moved rows, in `d`, into distances.
  void (*finish_products)(const RowPairs& pairs, SquaredLengths lengths, float* d,
                          int64_t d_stride);
  /// Adds the terms of the near pairs. Gives the others' `weights`, g / d, with zeros for the near
  /// ones, and adds those to `row_sums` and `column_sums`.
  void (*weigh_far_pairs)(const GradientBlock& block, SquaredLengths lengths, float* row_sums,
                          float* column_sums);
  /// y[i] += factors[i] * (x[i] - center), in the columns of `depth`.
  void (*add_scaled_rows)(int64_t rows, int64_t k, IndexRange depth, const float* factors,
                          const float* x, const float* center, float* y);
};

/// The best for this processor.
const DistanceLoops& distance_loops();

}  // namespace kiln::cpu
