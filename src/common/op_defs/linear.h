#pragma once

#include "common/op_defs/attributes.h"

namespace kiln {

/// ([..., M, K], [..., K, N]) to [..., M, N]. The leading axes broadcast.
struct MatMul {
  static constexpr std::string_view kName = "matmul";
};

inline constexpr float kHidingMask = -1e30F;

/// softmax(scale * q k' + mask) v, from (q [B, H, L, D], k [B, G, S, D], v [B, G, S, E], mask) to
/// [B, H, L, E]. Each run of H / G query heads shares one head of k and v. The optional mask has
/// q's type and rank 4, and broadcasts to [B, H, L, S].
struct Attention {
  static constexpr std::string_view kName = "attention";
  float scale = 1;
  /// Whether query i sees only the keys up to i + `causal_offset`.
  bool causal = false;
  Dim causal_offset;
  /// Whether a row whose every score is minus infinity gives zeros, or else NaN.
  bool zero_masked_rows = false;
  /// Whether a mask element of `kHidingMask` or less takes the score's place, so that even a score
  /// that is NaN or huge is hidden. Otherwise it is added like any other.
  bool mask_hides = false;
  /// Such an element is first multiplied by this, so that a score can be replaced by a moderate
  /// one.
  float hidden_scale = 1;
  void fields(auto& visit) {
    visit("scale", scale), visit("causal", causal), visit("causal_offset", causal_offset);
    visit("zero_masked_rows", zero_masked_rows), visit("mask_hides", mask_hides);
    visit("hidden_scale", hidden_scale);
  }
};

/// `Attention` among the real tokens of each row of a padded batch [B, L], from
/// (q, k, v, mask, slots, places). The first three have all T real tokens, in order, as one row.
/// The mask is the padded batch's. Int64 places [T] has each token's index in the flattened batch,
/// and slots [B, L] has each position's token, or T. `causal_offset` is 0.
struct RaggedAttention : Attention {
  static constexpr std::string_view kName = "ragged_attention";
};

}  // namespace kiln
