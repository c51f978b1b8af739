#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "common/op_defs/cache.h"
#include "kiln/dtype.h"

namespace kiln {

/// A cache is cut into pages of so many tokens. Each page has all the layers' keys and values.
inline constexpr int64_t kPageTokens = 32;

using Pages = std::span<std::byte* const>;

/// On a device, the allocations that the pages are cut from.
using Slabs = std::span<const std::span<std::byte>>;
inline constexpr size_t kMaxSlabs = 16;

/// One layer's keys and values as a model takes them: [sequences, heads, capacity, depth].
struct StaticCache {
  CacheSlot slot;
  std::byte* keys = nullptr;
  std::byte* values = nullptr;
  int64_t capacity = 0;
};

/// The tokens of several sequences, which lie end to end along the first axis of a run's tensors.
struct RaggedBatch {
  struct Sequence {
    /// How many of the run's tokens are its own, and how many came before them.
    int64_t count = 0;
    int64_t past = 0;
    /// They have room for both.
    Pages pages;
    /// What an encoder made of its source, if it has one.
    int64_t source_length = 0;
    Pages source_pages;
  };

  std::span<const Sequence> sequences;
  /// Of the pages' elements: float32 or float16.
  DType dtype = DType::kFloat32;
  /// The elements that a page has for each token.
  int64_t width = 0;
  int64_t source_width = 0;
  Slabs slabs;
  Slabs source_slabs;
  /// If not empty, they stand in for the pages. Only the CPU takes them.
  std::span<const StaticCache> static_caches;
};

}  // namespace kiln
