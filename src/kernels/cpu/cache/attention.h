#pragma once

#include <cstdint>

#include "common/base/workspace.h"
#include "common/op_defs/cache.h"
#include "kernels/interface/ragged_batch.h"

// In a page, each head has its keys as [depth][token], and then its values as [token][depth].

namespace kiln::cpu {

/// The keys and values of one token, as [heads][depth].
struct CacheEntry {
  const float* keys = nullptr;
  const float* values = nullptr;
  /// Between heads.
  int64_t key_stride = 0;
  int64_t value_stride = 0;
};

/// In float16, a number that is too large becomes the largest.
void write_to_cache(const CacheSlot& slot, const CacheEntry& entry, DType dtype, Pages pages,
                    int64_t position);

/// The operands of a `CachedAttention`. All but `q` and `output` may be null.
struct CachedAttentionOperands {
  int64_t heads = 0;
  const float* q = nullptr;
  const float* k = nullptr;
  const float* v = nullptr;
  const float* bias = nullptr;
  int64_t bias_length = 0;
  /// Between heads.
  int64_t bias_stride = 0;
  const float* sinks = nullptr;
  float* output = nullptr;
  /// The op's, if the batch has those.
  const StaticCache* static_cache = nullptr;
};

/// A token's result has the same bits in any batch, and on any number of threads.
void cached_attention(const CachedAttention& op, const CachedAttentionOperands& operands,
                      const RaggedBatch& batch, Workspace& workspace);

}  // namespace kiln::cpu
