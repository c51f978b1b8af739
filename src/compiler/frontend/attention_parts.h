#pragma once

#include <optional>

#include "common/op_defs/linear.h"
#include "compiler/ir/graph.h"

// What the attention operators of all domains are built from. Heads are
// [batch, heads, length, depth].

namespace kiln::frontend {

/// From [batch, length, heads * depth] to [batch, length, heads, depth].
Value unpack_heads(Value x, const Dim& heads, std::string_view name);
/// From [batch, length, heads * depth] to heads, and back.
Value split_heads(Value x, const Dim& heads, std::string_view name);
Value merge_heads(Value heads);

/// Puts the past, which may be null, in front of the heads of the new tokens.
Value with_past(Value past, Value heads);

/// A mask to add to scores of the type of `like`: 0 where `visible` is true, and else `hidden`.
Value additive_mask(Value visible, Value like);
Value additive_mask(Value visible, Value like, double hidden);

/// Either may be null.
Value sum_of_masks(Value a, Value b);

/// The conjunction of two masks of bools. Either may be null.
Value both(Value a, Value b);

struct AttentionJob {
  Value q;
  Value k;
  Value v;
  /// Added to the scores; may be null.
  Value mask;
  /// Which keys each query sees, as bools. The others count for nothing, whatever they hold. May be
  /// null.
  Value visible;
  /// By default, one over the square root of the depth.
  std::optional<float> scale;
  /// If set, query i sees only the keys up to i + `causal_offset`.
  std::optional<Dim> causal_offset;
  /// If positive, a score s becomes softcap * tanh(s / softcap) before the mask is added.
  float softcap = 0;
  /// For each head, one more score that takes part in the softmax and has no value. May be null.
  Value sinks;
};

/// Attention by steps, each [batch, heads, queries, keys] in at least float32, for the options that
/// the `Attention` op lacks.
struct AttentionSteps {
  explicit AttentionSteps(const AttentionJob& job);

  Value scaled;
  Value capped;
  Value masked;
  Value weights;
};

/// The first and the last of those steps.
Value scaled_scores(const AttentionJob& job);
Value weigh_values(Value weights, Value v);

/// A query that sees no key gives zeros.
Value attend(const AttentionJob& job);

/// Rotates pairs of the first elements along the last axis, by angles whose cosines and sines
/// broadcast to one element of each pair. Pairs are neighbors if `interleaved`, and otherwise lie
/// half the rotated length apart.
Value rotate_pairs(Value x, Value cosines, Value sines, bool interleaved);

}  // namespace kiln::frontend
