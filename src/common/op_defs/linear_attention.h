#pragma once

#include "common/op_defs/attributes.h"

namespace kiln {

/// Attention through a running state matrix, one for each of G heads, which R queries read:
///   0 queries [B, T, G, R, D]     3 state  [B, G, D, E]
///   1 keys    [B, T, G, D]        4 decay  [B, T, G, D]; optional
///   2 values  [B, T, G, E]        5 rates  [B, T, G]; optional
/// Each step scales the state's rows by the decay, and adds the outer product of the key and the
/// value. With rates, the value is first replaced by rate * (value - key * state). The results are
/// each step's queries * state, [B, T, G, R, E], and the final state.
struct LinearAttention {
  static constexpr std::string_view kName = "linear_attention";
};

}  // namespace kiln
