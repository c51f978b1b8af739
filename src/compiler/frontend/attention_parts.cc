#include "compiler/frontend/attention_parts.h"

#include <cmath>
#include <limits>

#include "compiler/frontend/expect.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/linear.h"
#include "compiler/ops/normalize.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/sizes.h"

namespace kiln::frontend {
namespace {

constexpr double kNever = -std::numeric_limits<double>::infinity();

/// matmul(a, b), where each head of `b` serves a run of the heads of `a`.
Value grouped_matmul(Value a, Value b) {
  expect_shape(b, {a.dim(0), b.dim(1), b.dim(2), b.dim(3)}, "the keys or values");
  const Dim run = exact_quotient(a.graph(), a.dim(1), b.dim(1), "the number of query heads");
  const Value rows = reshape(a, {a.dim(0), b.dim(1), run * a.dim(2), a.dim(3)});
  return reshape(matmul(rows, b), {a.dim(0), a.dim(1), a.dim(2), b.dim(3)});
}

/// The queries, and the factor that their scores still need.
std::pair<Value, float> queries_and_scale(const AttentionJob& job) {
  if (job.scale) return {job.q, *job.scale};
  const Dim depth = job.q.dim(-1);
  if (depth.is_constant()) return {job.q, 1 / std::sqrt(static_cast<float>(depth.offset()))};
  return {job.q / sqrt(cast(size_scalar(job.q.graph(), depth), job.q.dtype())), 1};
}

}  // namespace

Value unpack_heads(Value x, const Dim& heads, std::string_view name) {
  expect_rank(x, 3, name);
  const Dim depth =
      exact_quotient(x.graph(), x.dim(2), heads, fmt::format("the last size of '{}'", name));
  return reshape(x, {x.dim(0), x.dim(1), heads, depth});
}

Value split_heads(Value x, const Dim& heads, std::string_view name) {
  return swap_axes(unpack_heads(x, heads, name), 1, 2);
}

Value merge_heads(Value heads) { return flatten(swap_axes(heads, 1, 2), 2, 4); }

Value with_past(Value past, Value heads) { return past ? concat({past, heads}, 2) : heads; }

Value additive_mask(Value visible, Value like) { return additive_mask(visible, like, kNever); }

Value additive_mask(Value visible, Value like, double hidden) {
  return select(visible, scalar_like(like, 0), scalar_like(like, hidden));
}

Value sum_of_masks(Value a, Value b) { return a && b ? a + b : a ? a : b; }

Value both(Value a, Value b) { return a && b ? binary(BinaryFn::kAnd, a, b) : a ? a : b; }

Value scaled_scores(const AttentionJob& job) {
  expect_float(job.q, "the queries");
  const auto [q, scale] = queries_and_scale(job);
  return grouped_matmul(widened(q), swap_axes(widened(job.k), 2, 3)) * scale;
}

Value weigh_values(Value weights, Value v) {
  return grouped_matmul(weights, cast(v, weights.dtype()));
}

AttentionSteps::AttentionSteps(const AttentionJob& job) : scaled(scaled_scores(job)) {
  const Dims shape = scaled.shape();
  capped = job.softcap > 0 ? unary(UnaryFn::kTanh, scaled / job.softcap) * job.softcap : scaled;

  expect_broadcasts_to(job.mask, shape, "the mask");
  Value mask = job.mask ? cast(job.mask, scaled.dtype()) : Value();
  Value visible = job.visible;
  if (job.causal_offset) {
    visible = both(visible, causal_mask(scaled.graph(), shape[2], shape[3], *job.causal_offset));
  }
  masked = sum_of_masks(capped, mask);
  if (visible) {
    masked = select(visible, masked, scalar_like(scaled, kNever));
    mask = sum_of_masks(mask, additive_mask(visible, scaled));
  }

  Value scores = masked;
  if (job.sinks) {
    const Value sinks = along_axis(cast(job.sinks, scaled.dtype()), 1, 4);
    scores = concat({scores, expand(sinks, {shape[0], shape[1], shape[2], 1})}, 3);
  }
  weights = slice(softmax(scores, 3), 3, 0, shape[3]);
  if (mask) {
    const Value sees_key = less(scalar_like(scores, kNever), reduce(Reduce::Fn::kMax, mask, {-1}));
    weights = select(sees_key, weights, scalar_like(scores, 0));
  }
}

Value attend(const AttentionJob& job) {
  if (job.softcap > 0 || job.sinks) {
    return cast(weigh_values(AttentionSteps(job).weights, job.v), job.q.dtype());
  }
  expect_float(job.q, "the queries");
  const auto [q, scale] = queries_and_scale(job);
  const Value mask = sum_of_masks(job.mask, job.visible ? additive_mask(job.visible, q) : Value());
  const Attention op{.scale = scale,
                     .causal = job.causal_offset.has_value(),
                     .causal_offset = job.causal_offset.value_or(0),
                     .zero_masked_rows = static_cast<bool>(mask),
                     .mask_hides = static_cast<bool>(job.visible)};
  return attention(op, q, job.k, cast(job.v, q.dtype()), mask);
}

Value rotate_pairs(Value input, Value cosines, Value sines, bool interleaved) {
  expect_float(input, "the input");
  const Dim pairs = cosines.dim(-1);
  input.graph().require(Relation::kAtMost, pairs * 2, input.dim(-1),
                        "the rotated length and the size of a head");
  const Value x = widened(input);
  const int64_t step = interleaved ? 2 : 1;
  const Value first = slice(x, -1, 0, pairs, step);
  const Value second = slice(x, -1, interleaved ? Dim(1) : pairs, pairs, step);
  expect_broadcasts_to(cosines, Dims(first.shape()), "cos_cache");
  expect_shape(sines, Dims(cosines.shape()), "sin_cache");

  Values parts = {first * widened(cosines) - second * widened(sines),
                  first * widened(sines) + second * widened(cosines)};
  if (interleaved) {
    const Value paired = concat({unsqueeze(parts[0], {-1}), unsqueeze(parts[1], {-1})}, -1);
    parts = {flatten(paired, x.rank() - 1, x.rank() + 1)};
  }
  const Dim rest = x.dim(-1) - pairs * 2;
  if (rest != Dim(0)) parts.push_back(slice(x, -1, pairs * 2, rest));
  return cast(concat(parts, -1), input.dtype());
}

}  // namespace kiln::frontend
