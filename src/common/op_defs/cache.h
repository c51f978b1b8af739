#pragma once

#include "common/op_defs/attributes.h"

namespace kiln {

/// Where one layer's keys and values lie among all that a cache holds for a token.
struct CacheSlot {
  /// Values are filled out to a multiple of this.
  static constexpr int64_t kValueGrain = 32;

  int64_t offset = 0;
  int64_t heads = 1;
  int64_t key_depth = 0;
  int64_t value_depth = 0;

  int64_t value_stride() const {
    return (value_depth + kValueGrain - 1) / kValueGrain * kValueGrain;
  }
  int64_t head_width() const { return key_depth + value_stride(); }
  int64_t end() const { return offset + heads * head_width(); }
  bool operator==(const CacheSlot&) const = default;
  void fields(auto& visit) {
    visit("offset", offset), visit("heads", heads), visit("key_depth", key_depth);
    visit("value_depth", value_depth);
  }
};

/// Causal attention for the tokens of a run's `RaggedBatch`, in float32, from
/// (q [tokens, H, D], k [tokens, G, D], v [tokens, G, E], bias, sinks) to [tokens, H, E].
///
/// It first writes k and v to the cache, if it has them. Column d of the optional bias [1 or H, L]
/// is added to the score of the key d tokens back, and the last column to all that are further. The
/// optional sinks [H] are scores that take part in the softmax and have no value.
struct CachedAttention {
  static constexpr std::string_view kName = "cached_attention";
  CacheSlot slot;
  float scale = 1;
  /// If positive, a token sees only so many keys, its own among them.
  int64_t window = 0;
  /// If positive, a score s becomes softcap * tanh(s / softcap) before the bias is added.
  float softcap = 0;
  /// Whether it attends to all of its sequence's encoded source, and not to earlier tokens.
  bool reads_source = false;
  void fields(auto& visit) {
    visit("slot", slot), visit("scale", scale), visit("window", window);
    visit("softcap", softcap), visit("reads_source", reads_source);
  }
};

}  // namespace kiln
