#pragma once

#include "kernels/cpu/cache/stretch.h"

// Attention over a `StaticCache`. A head counts through all the rows of the batch.

namespace kiln::cpu {

/// `first_head` is that of the token's row.
void write_to_cache(const StaticCache& cache, const CacheEntry& entry, DType dtype,
                    int64_t first_head, int64_t position);

/// The floats of scratch memory that `attend_to_static_stretch` needs.
inline int64_t staging_size(const CacheSlot& slot) {
  return (kStretchKeys + kPageTokens) * slot.head_width();
}

/// As `attend_to_stretch`, with the cache in place of the stretch's pages. It first copies the keys
/// that the queries see into pages in `scratch`, so the result has the same bits. It edits
/// `queries`, which are the stretch's.
void attend_to_static_stretch(const StaticCache& cache, const Stretch& stretch,
                              std::span<Query> queries, float* scratch);

}  // namespace kiln::cpu
