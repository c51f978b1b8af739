#pragma once

#include <cstdint>

namespace kiln::cpu {

/// A tile of int32 sums, which stays in the L1 cache. Its rows are `kSumColumns` apart.
inline constexpr int64_t kSumRows = 64;
inline constexpr int64_t kSumColumns = 64;

/// The left operand of a product: segment `s` of row `r` is `depth` bytes at
/// `table[s * stride + r]`. Several segments have a depth that is a multiple of 16. A single one
/// may be read up to a multiple of `kDepthGrain`.
struct ByteRows {
  const uint8_t* const* table = nullptr;
  int64_t stride = 0;
  int64_t segments = 1;
  int64_t depth = 0;
};

/// Fills a tile with `starts[n]` plus the products of bytes and packed weights.
struct IntegerStrip {
  int64_t rows = 0;     ///< From 1 to `kSumRows`.
  int64_t columns = 0;  ///< From 1 to `kSumColumns`. All of the last panel may be written.
  ByteRows a;
  const int8_t* b = nullptr;
  int64_t panel_stride = 0;
  /// The first panel's safe runs, and the least of all panels'.
  const uint8_t* runs = nullptr;
  int64_t runs_stride = 0;
  int shortest_run = 0;
  const int32_t* starts = nullptr;
  int32_t* sums = nullptr;
};

void sum_strip(const IntegerStrip& strip);

}  // namespace kiln::cpu
