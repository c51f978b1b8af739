#pragma once

#include <cstdint>

#include "kernels/cpu/cache/attention.h"
#include "kernels/cpu/gemm/block_grid.h"

namespace kiln::cpu {

/// Keys are taken so many at a time, from a multiple of this. Their scores stay in the L1 cache.
inline constexpr int64_t kStretchKeys = 8 * kPageTokens;

/// One head of one token.
struct Query {
  const float* q = nullptr;
  /// The keys that it sees. Distances count back from the last.
  IndexRange keys;
  const float* bias = nullptr;
};

/// A softmax over some keys, and its values, as floats in this order. Each score counts as
/// exp(score - largest), and `weighted` has the slot's `value_stride()` elements.
struct PartialSums {
  static constexpr int64_t kLargest = 0, kTotal = 1, kWeighted = 16;
};

/// Some queries that share a head of the cache, and one stretch of its keys.
struct Stretch {
  const CachedAttention& op;
  DType dtype;
  Pages pages;
  int64_t head = 0;
  int64_t first_key = 0;
  std::span<const Query> queries;
  int64_t bias_length = 0;
  /// One `PartialSums` for each query. The total is 0 for a query that sees none of these keys.
  float* partials = nullptr;
  int64_t partial_stride = 0;
};

void attend_to_stretch(const Stretch& stretch);

}  // namespace kiln::cpu
