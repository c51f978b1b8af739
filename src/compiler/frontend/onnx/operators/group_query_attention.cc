#include "compiler/frontend/attention_parts.h"
#include "compiler/frontend/expect.h"
#include "compiler/frontend/onnx/arguments.h"
#include "compiler/frontend/onnx/operators/microsoft_attention.h"
#include "compiler/frontend/onnx/scope.h"
#include "compiler/ops/cached_attention.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/index.h"
#include "compiler/ops/normalize.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/sizes.h"

namespace kiln::frontend::onnx {
namespace {

/// Where tokens lie in the cache. Each sample may have a past of its own length, the cache may have
/// room to spare, and a sliding one holds only the latest tokens. A position counts all the tokens
/// before it, evicted or not. A slot is a row of the keys and values that the queries read.
class CacheLayout {
 public:
  CacheLayout(const NodeContext& node, const Dim& batch, const Dim& tokens, const Dim& added)
      : graph_(node.graph()),
        tokens_(tokens),
        added_(added),
        window_(node.get_int("local_window_size", -1)),
        slides_(node.get_flag("sliding_window_cache")),
        is_causal_(node.get_flag("causal", true)) {
    const Value past = node.optional_input(3);
    expect_rank(past, 4, "past_key");
    expect_integer(node.input(5), "seqlens_k");
    if (!is_causal_ && window_ >= 0) fail("'local_window_size' needs 'causal'");
    old_capacity_ = past ? past.dim(2) : Dim(0);
    const Dim total = read_size(node.input(6));
    slots_ = slides_ ? old_capacity_ + tokens : max(total, old_capacity_);

    const auto per_sample = [&](Value x) { return reshape(cast(x, DType::kInt64), {batch, 1}); };
    ends_ = per_sample(node.input(5)) + 1;
    if (const Value lengths = node.optional_input(16)) {
      starts_ = ends_ - per_sample(lengths);
      require_within(per_sample(lengths), tokens, "'query_seqlens'");
    } else {
      // A first prompt fills the whole length, and its shorter samples are padded at their ends.
      starts_ = (ends_ - number(tokens)) * number(if_zero(total - tokens, 0, 1));
    }
    const Dim longest_past = node.optional_input(16) ? total : total - tokens;
    require_within(starts_,
                   slides_ ? longest_past : min(old_capacity_ - tokens + added, longest_past),
                   "the past length that 'seqlens_k' implies");
    if (!slides_) return;
    if (!past || window_ < 1) fail("'sliding_window_cache' needs a past and 'local_window_size'");
    graph_.require(Relation::kAtMost, window_, old_capacity_,
                   "the window and the cache's capacity");
  }

  const Dim& slots() const { return slots_; }

  /// Of the new tokens: [batch, tokens].
  Value positions() const { return starts_ + iota(graph_, tokens_); }

  /// By slot: each sample's past, then its new tokens, then zeros.
  Value joined(Value past, Value heads) const {
    const Dim batch = heads.dim(0);
    const Dim count = heads.dim(1);
    expect_shape(past, {batch, count, old_capacity_, heads.dim(3)}, "past_key or past_value");
    Values parts = {heads, filled(graph_, {batch, count, 1, heads.dim(3)}, 0, heads.dtype())};
    if (past) parts.insert(parts.begin(), past);

    const Value slot = iota(graph_, slots_);
    const Value resident = starts_ - evicted(starts_) + number(tokens_ - added_);
    const Value token = minimum(slot - resident, number(added_));
    return rows_of(concat(parts, 2),
                   select(less(slot, resident), slot, token + number(old_capacity_)));
  }

  /// The next cache, from what `joined` gave.
  Value present(Value all) const {
    if (!slides_) return all;
    const Value row = iota(graph_, old_capacity_) + (evicted(ends_) - evicted(starts_));
    return rows_of(all, minimum(row, number(slots_ - 1)));
  }

  /// Which slots each new token sees, as [batch, 1, tokens or 1, slots].
  Value visible() const {
    const Value key = iota(graph_, slots_) + unsqueeze(evicted(starts_), {1, 3});
    const Value own = unsqueeze(positions(), {1, 3});
    Value seen = less(key, unsqueeze(ends_, {1, 3}));
    if (is_causal_) seen = both(seen, less_equal(key, own));
    return window_ < 0 ? seen : both(seen, less(own - number(window_), key));
  }

 private:
  Value number(const Dim& size) const { return size_scalar(graph_, size); }

  void require_within(Value x, const Dim& limit, std::string_view what) const {
    const auto extreme = [&](Reduce::Fn fn) { return read_size(reduce(fn, x, {0})); };
    graph_.require(Relation::kAtMost, 0, extreme(Reduce::Fn::kMin),
                   fmt::format("{} cannot be negative, but is {{b}}", what));
    graph_.require(Relation::kAtMost, extreme(Reduce::Fn::kMax), limit,
                   fmt::format("{} is too large; the most is {{b}}", what));
  }

  /// How many tokens have left a cache that has seen `count`. A full one drops all that lie
  /// outside the next token's window.
  Value evicted(Value count) const {
    if (!slides_) return count * 0;
    const Value step = number(old_capacity_ - window_ + 1);
    return (relu(count - number(old_capacity_)) + step - 1) / step * step;
  }

  /// `rows` is [batch, length].
  Value rows_of(Value heads, Value rows) const {
    const Dims shape = {heads.dim(0), heads.dim(1), rows.dim(1), 1};
    return graph_.add(GatherNd{2}, {heads, expand(unsqueeze(rows, {1, 3}), shape)});
  }

  Graph& graph_;
  Dim tokens_;
  Dim added_;       ///< The new keys: one for each token, or none.
  int64_t window_;  ///< Negative for no limit.
  bool slides_;
  bool is_causal_;
  Dim old_capacity_;
  Dim slots_;
  Value starts_;  ///< [batch, 1]: the position of the first new token.
  Value ends_;    ///< [batch, 1]: the position after the last.
};

/// The heads of the queries, keys and values.
Values read_grouped_heads(const NodeContext& node) {
  const int64_t heads = positive_attribute(node, "num_heads");
  const int64_t groups = positive_attribute(node, "kv_num_heads");
  if (node.optional_input(1)) {
    return {split_heads(node.input(0), heads, "query"), split_heads(node.input(1), groups, "key"),
            split_heads(node.input(2), groups, "value")};
  }
  const Value packed = split_heads(node.input(0), heads + 2 * groups, "query");
  return {slice(packed, 1, 0, heads), slice(packed, 1, heads, groups),
          slice(packed, 1, heads + groups, groups)};
}

/// Divides each head by its root mean square, if the node has a gain for that at `input`.
Value normalized_heads(const NodeContext& node, Value heads, int input, std::string_view epsilon) {
  const Value gain = node.optional_input(input);
  if (!gain) return heads;
  const LayerNorm op{node.get_float(epsilon, node.get_float("qk_norm_epsilon", 1e-6F)), false};
  return layer_norm(op, heads, gain, {});
}

/// Rotates a job's queries and keys, if the node says to.
void rotate(const NodeContext& node, Value positions, AttentionJob& job) {
  if (!node.get_flag("do_rotary")) return;
  if (node.optional_input(9)) positions = node.input(9);
  expect_shape(positions, {positions.dim(0), job.q.dim(2)}, "position_ids");
  const Value cosines = angles_at(node.input(7), positions, 1);
  const Value sines = angles_at(node.input(8), positions, 1);
  for (Value* heads : {&job.q, &job.k}) {
    const auto own = [&](Value angles) { return slice(angles, 2, 0, heads->dim(2)); };
    *heads = rotate_pairs(*heads, own(cosines), own(sines), node.get_flag("rotary_interleaved"));
  }
}

/// The pasts pass through as the presents, so that a later layer can borrow them.
Values attend_in_step(const NodeContext& node, DecodingStep& step, AttentionJob job) {
  refuse_if(node.optional_input(10) || !node.get_flag("causal", true),
            "generating with 'attention_bias', or without 'causal',");
  // A generator knows the lengths, and never evicts a token.
  for (const int lengths : {5, 6, 16}) node.optional_input(lengths);
  if (!node.get_flag("sliding_window_cache") && job.k.dim(2) != 0) {
    for (const int past : {3, 4}) step.note_static(node.input(past));
  }
  rotate(node, unsqueeze(step.positions(), {1}), job);
  const int64_t depth = job.q.dim(3).constant().value_or(0);
  if (depth == 0 || job.q.dim(2) != 1)
    fail("a generator needs heads of a fixed size, for one token at a time");
  const CachedAttention op{
      .slot = step.slot_of(node.input(3), node.input(4), {0, job.k.dim(1).offset(), depth, depth}),
      .scale = job.scale.value_or(1 / std::sqrt(static_cast<float>(depth))),
      .window = std::max<int64_t>(node.get_int("local_window_size", -1), 0),
      .softcap = job.softcap};
  const auto by_token = [](Value heads) {
    return heads.dim(2) == 0 ? Value() : squeeze(cast(heads, DType::kFloat32), {2});
  };
  const Value sinks =
      job.sinks ? expand(cast(job.sinks, DType::kFloat32), {job.q.dim(1)}) : Value();
  const Value result =
      node.graph().add(op, {by_token(job.q), by_token(job.k), by_token(job.v), {}, sinks});
  return {cast(unsqueeze(flatten(result, 1, 3), {1}), job.q.dtype()), node.input(3), node.input(4)};
}

Values import_group_query_attention(const NodeContext& node) {
  refuse_if(node.get_string("k_quant_type", "NONE") != "NONE" ||
                node.get_string("v_quant_type", "NONE") != "NONE" || node.optional_input(12) ||
                node.optional_input(13),
            "a quantized cache");
  refuse_if(node.get_int("qk_output", 0) != 0 || node.has_output(3), "output 'output_qk'");
  const Values heads = read_grouped_heads(node);
  const Value q = normalized_heads(node, heads[0], 14, "q_norm_epsilon");
  AttentionJob job{.q = q,
                   .k = normalized_heads(node, heads[1], 15, "k_norm_epsilon"),
                   .v = heads[2],
                   .scale = read_scale(node),
                   .softcap = node.get_float("softcap", 0),
                   .sinks = node.optional_input(11)};
  // A layer that has no keys of its own borrows a cache which holds these tokens already.
  const Dim added = job.k.dim(2);
  node.graph().require(Relation::kEqual, added, if_zero(added, 0, q.dim(2)),
                       "the numbers of keys and queries");
  expect_shape(job.k, {q.dim(0), job.k.dim(1), added, q.dim(3)}, "key");
  expect_shape(job.v, Dims(job.k.shape()), "value");
  expect_shape(job.sinks, {q.dim(1)}, "head_sink");
  if (!job.sinks && node.get_int("smooth_softmax", 0) == 1) {
    job.sinks = filled(node.graph(), {1}, 0, q.dtype());
  }
  if (DecodingStep* step = node.scope().model().step()) return attend_in_step(node, *step, job);

  const CacheLayout cache(node, q.dim(0), q.dim(2), added);
  rotate(node, cache.positions(), job);
  job.k = cache.joined(node.optional_input(3), job.k);
  job.v = cache.joined(node.optional_input(4), job.v);
  job.visible = cache.visible();
  if (const Value bias = node.optional_input(10)) {
    refuse_if(node.get_flag("sliding_window_cache"), "'attention_bias' with a sliding cache");
    expect_rank(bias, 4, "attention_bias");
    job.mask = pad(bias, Dims(4, 0), {0, 0, 0, cache.slots() - bias.dim(3)});
  }
  return {merge_heads(attend(job)), cache.present(job.k), cache.present(job.v)};
}

}  // namespace

Operators group_query_attention_operators() {
  return {{"GroupQueryAttention", 1, import_group_query_attention, kMicrosoftDomain}};
}

}  // namespace kiln::frontend::onnx
