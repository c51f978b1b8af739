#pragma once

#include <cstdint>

namespace kiln::cpu {

/// A tile of int32 sums, which stays in the L1 cache. Its rows are `kSumColumns` apart.
inline constexpr int64_t kSumRows = 64;
inline constexpr int64_t kSumColumns = 64;

/// The left operand of a GEMM: segment `s` of row `r` is `depth` bytes at
/// `indirection[s * stride + r]`. Several segments have a depth that is a multiple of 16. A single
/// one may be read up to a multiple of `kDepthGrain`.
struct Uint8Rows {
  const uint8_t* const* indirection = nullptr;
  int64_t stride = 0;
  int64_t segments = 1;
  int64_t depth = 0;
};

/// For a micro-kernel that needs the rows of its left operand in a layout of its own.
struct RowPacker {
  /// The bytes that `pack` writes.
  int64_t (*size)(int64_t rows, int64_t padded_depth);
  /// Also makes this thread ready to run the micro-kernel, until `release`.
  void (*pack)(const Uint8Rows& a, int64_t rows, int64_t padded_depth, uint8_t* packed);
  void (*release)();
};

/// A block's rows, as a `RowPacker` left them.
struct PackedRows {
  const uint8_t* data = nullptr;
  int64_t rows = 0;
  int64_t padded_depth = 0;
  /// Where the tile begins: a multiple of `kSumRows`.
  int64_t first = 0;
};

/// One call of an integer micro-kernel. It fills a tile with `initial_sums[n]` plus the products of
/// bytes and packed weights.
struct IntegerMicrokernelArgs {
  int64_t rows = 0;     ///< From 1 to `kSumRows`.
  int64_t columns = 0;  ///< From 1 to `kSumColumns`. All of the last panel may be written.
  Uint8Rows a;
  PackedRows packed_a;
  const int8_t* b = nullptr;
  int64_t panel_stride = 0;
  /// The first panel's safe numbers of int16 steps, and the least of all panels'.
  const uint8_t* steps = nullptr;
  int64_t steps_stride = 0;
  int min_int16_steps = 0;
  const int32_t* initial_sums = nullptr;
  int32_t* sums = nullptr;
};

}  // namespace kiln::cpu
