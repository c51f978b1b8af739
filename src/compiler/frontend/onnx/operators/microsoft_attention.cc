#include "compiler/frontend/onnx/operators/microsoft_attention.h"
#include "compiler/frontend/attention_parts.h"
#include "compiler/frontend/expect.h"
#include "compiler/frontend/onnx/arguments.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/index.h"
#include "compiler/ops/integer_linear.h"
#include "compiler/ops/linear.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/sizes.h"

// The attention operators that ONNX Runtime's tools write.

namespace kiln::frontend::onnx {

void refuse_if(bool is_used, std::string_view feature) {
  if (is_used) fail("{} is not supported", feature);
}

std::optional<float> read_scale(const NodeContext& node) {
  const float scale = node.get_float("scale", 0);
  return scale != 0 ? std::optional(scale) : std::nullopt;
}

Value angles_at(Value table, Value positions, int head_axis) {
  expect_rank(table, 2, "cos_cache or sin_cache");
  expect_rank(positions, 2, "position_ids");
  return unsqueeze(gather(table, positions, 0), {head_axis});
}

namespace {

constexpr std::string_view kSharedBuffer = "sharing the buffer of 'past' and 'present'";

/// `bounds` holds where each sample's keys end, and may go on with where they start.
Value keys_within(Value bounds, const Dim& batch, const Dim& keys) {
  const Dim count = bounds.dim(0);
  bounds.graph().require(Relation::kEqual, count, if_zero(count - batch, batch, batch * 2),
                         "the length of the mask and once or twice the batch size");
  const Value padded = pad(cast(bounds, DType::kInt64), {0}, {batch});
  const Value key = iota(bounds.graph(), keys);
  return both(less(key, along_axis(slice(padded, 0, 0, batch), 0, 4)),
              less_equal(along_axis(slice(padded, 0, batch, batch), 0, 4), key));
}

/// Each query sees the past and the new keys up to its own. Where there are more new keys than
/// queries, ONNX Runtime, which defines these operators, shows the last query all of them.
void make_unidirectional(AttentionJob& job, const Dim& past_length) {
  Graph& graph = job.q.graph();
  const Dim queries = job.q.dim(2);
  const Dim keys = job.k.dim(2);
  if (provably_at_most(keys, past_length + queries)) {
    job.causal_offset = past_length;
    return;
  }
  const Value is_last =
      equal(unsqueeze(iota(graph, queries), {1}), size_scalar(graph, queries - 1));
  job.visible = binary(BinaryFn::kOr, causal_mask(graph, queries, keys, past_length), is_last);
}

/// The job of Attention or MultiHeadAttention. The last two arguments may be null.
AttentionJob padded_job(const NodeContext& node, Value q, Value k, Value v, const Dim& past_length,
                        Value padding, Value bias) {
  AttentionJob job{.q = q, .k = k, .v = v, .mask = bias, .scale = read_scale(node)};
  if (node.get_flag("unidirectional")) make_unidirectional(job, past_length);
  expect_rank(bias, 4, "attention_bias");
  if (!padding) return job;

  expect_integer(padding, "the mask");
  refuse_if(padding.rank() < 1 || padding.rank() > 3, "a mask of a rank other than 1, 2 or 3");
  const Value visible = padding.rank() == 1 ? keys_within(padding, q.dim(0), k.dim(2))
                                            : unsqueeze(less(scalar_like(padding, 0), padding),
                                                        padding.rank() == 2 ? Ints{1, 2} : Ints{1});
  const float hidden = node.get_float("mask_filter_value", -10000);
  job.mask = sum_of_masks(bias, additive_mask(visible, q, hidden));
  return job;
}

/// One of the tensors that are stacked along `axis`.
Value unstack(Value stack, int axis, int index) {
  return squeeze(slice(stack, axis, index, 1), {axis});
}

/// What differs between Attention and QAttention.
struct SelfAttention {
  FunctionRef<Value(Value x, Value weights)> project;
  Value padding;
  Value past;
  Value score_bias;
};

Values self_attention(const NodeContext& node, const SelfAttention& parts) {
  refuse_if(node.get_flag("do_rotary"), "attribute 'do_rotary'");
  refuse_if(node.get_flag("past_present_share_buffer"), kSharedBuffer);
  const Value x = node.input(0);
  const Value weights = node.input(1);
  const Value bias = node.optional_input(2);
  const Value past = parts.past;
  expect_rank(x, 3, "input");
  expect_rank(weights, 2, "weights");
  expect_shape(bias, {weights.dim(1)}, "bias");

  Dims widths = to_dims(node.get_ints("qkv_hidden_sizes"));
  if (widths.empty()) widths.assign(3, floor_div(weights.dim(1), Dim(3)));
  if (widths.size() != 3) fail("attribute 'qkv_hidden_sizes' must have 3 entries");
  node.graph().require(Relation::kEqual, weights.dim(1), widths[0] + widths[1] + widths[2],
                       "the columns of 'weights' and of the queries, keys and values");
  const int64_t heads = positive_attribute(node, "num_heads");
  const Value product = parts.project(x, weights);
  const Value projected = bias ? product + bias : product;
  const Value q = split_heads(slice(projected, 2, 0, widths[0]), heads, "the queries");
  Value k = split_heads(slice(projected, 2, widths[0], widths[1]), heads, "the keys");
  Value v = split_heads(slice(projected, 2, widths[0] + widths[1], widths[2]), heads, "the values");
  if (past) {
    expect_shape(past, {2, k.dim(0), heads, past.dim(3), k.dim(3)}, "past");
    k = with_past(unstack(past, 0, 0), k);
    v = with_past(unstack(past, 0, 1), v);
  }

  const Value y = merge_heads(attend(
      padded_job(node, q, k, v, past ? past.dim(3) : Dim(0), parts.padding, parts.score_bias)));
  if (!node.has_output(1)) return {y};
  return {y, concat({unsqueeze(k, {0}), unsqueeze(v, {0})}, 0)};
}

Values import_microsoft_attention(const NodeContext& node) {
  refuse_if(static_cast<bool>(node.optional_input(6)), kSharedBuffer);
  const auto project = [](Value x, Value weights) { return matmul(x, weights); };
  return self_attention(
      node, {project, node.optional_input(3), node.optional_input(4), node.optional_input(5)});
}

Values import_quantized_attention(const NodeContext& node) {
  const auto project = [&](Value x, Value weights) {
    return scaled_integer_matmul({x, node.input(3), node.optional_input(6)},
                                 {weights, node.input(4), node.optional_input(7)});
  };
  return self_attention(node, {project, node.optional_input(5), node.optional_input(8)});
}

/// MultiHeadAttention's queries, keys and values, each [batch, length, width] or else heads.
Values unpack_inputs(const NodeContext& node) {
  const auto part = [](Value packed, int count, int index, std::string_view name) {
    expect_shape(packed, {packed.dim(0), packed.dim(1), packed.dim(2), count, packed.dim(-1)},
                 name);
    return flatten(unstack(packed, 3, index), 2, 4);
  };
  const Value q = node.input(0);
  if (!node.optional_input(1)) {
    return {part(q, 3, 0, "query"), part(q, 3, 1, "query"), part(q, 3, 2, "query")};
  }
  const Value k = node.input(1);
  expect_rank(q, 3, "query");
  if (!node.optional_input(2)) return {q, part(k, 2, 0, "key"), part(k, 2, 1, "key")};
  return {q, k, node.input(2)};
}

/// The first `used` tokens of a past that has room to spare. In a beam search, `beams`
/// [batch / width, width, room] says which of its sample's rows holds each token of a row.
Value used_part(Value buffer, const Dim& used, Value beams) {
  expect_rank(buffer, 4, "past_key or past_value");
  buffer.graph().require(Relation::kAtMost, 0, used,
                         "'past_sequence_length' cannot be negative, but is {b}");
  const Value past = slice(buffer, 2, 0, used);
  if (!beams) return past;
  expect_rank(beams, 3, "cache_indirection");
  const Dims by_beam = {beams.dim(0), beams.dim(1), past.dim(1), used, past.dim(3)};
  const Value rows = expand(unsqueeze(slice(beams, 2, 0, used), {2, 4}), by_beam);
  return reshape(gather_elements(reshape(past, by_beam), rows, 1), past.shape());
}

/// The buffer, with `heads` written after its first `used` tokens.
Value written_after(Value buffer, const Dim& used, Value heads) {
  const Dim end = used + heads.dim(2);
  buffer.graph().require(Relation::kAtMost, end, buffer.dim(2),
                         "the number of tokens and the room in the past's buffer");
  return concat({slice(buffer, 2, 0, used), heads, slice(buffer, 2, end, buffer.dim(2) - end)}, 2);
}

Values import_multi_head_attention(const NodeContext& node) {
  refuse_if(node.has_output(3), "output 'qk'");
  const int64_t heads = positive_attribute(node, "num_heads");
  const Value bias = node.optional_input(3);
  expect_rank(bias, 1, "bias");

  Values qkv = unpack_inputs(node);
  Dim offset = 0;
  for (Value& x : qkv) {
    // Keys and values that come as heads were cached, and have their biases already.
    const bool is_cached = x.rank() == 4;
    const Dim width = is_cached ? x.dim(3) * heads : x.dim(-1);
    if (bias && !is_cached) x = x + slice(bias, 0, offset, width);
    if (!is_cached) x = split_heads(x, heads, "query, key or value");
    offset = offset + width;
  }
  expect_shape(bias, {offset}, "bias");

  Values pasts = {node.optional_input(6), node.optional_input(7)};
  Values presents;
  if (node.optional_input(8) && pasts[0]) {
    const Dim used = read_size(node.input(8));
    presents = {written_after(pasts[0], used, qkv[1]), written_after(node.input(7), used, qkv[2])};
    for (Value& past : pasts) past = used_part(past, used, node.optional_input(9));
  }
  const Value k = with_past(pasts[0], qkv[1]);
  const Value v = with_past(pasts[1], qkv[2]);
  const AttentionJob job = padded_job(node, qkv[0], k, v, pasts[0] ? pasts[0].dim(2) : Dim(0),
                                      node.optional_input(4), node.optional_input(5));
  return {merge_heads(attend(job)), presents.empty() ? k : presents[0],
          presents.empty() ? v : presents[1]};
}

Values import_microsoft_rotary_embedding(const NodeContext& node) {
  refuse_if(node.get_flag("is_packed_batching"), "attribute 'is_packed_batching'");
  refuse_if(node.get_float("scale", 1) != 1, "a 'scale' other than 1");
  Graph& graph = node.graph();
  const Value input = node.input(0);
  const bool is_packed = input.rank() == 3;
  const int64_t asked = node.get_int("rotary_embedding_dim", 0);
  const Dim rotated = node.input(2).dim(-1) * 2;
  Value x = input;
  if (is_packed) {
    const Dim heads =
        asked != 0 ? Dim(positive_attribute(node, "num_heads")) : floor_div(input.dim(2), rotated);
    x = unpack_heads(input, heads, "input");
  }
  expect_rank(x, 4, "input");
  graph.require(Relation::kEqual, rotated, asked != 0 ? Dim(asked) : x.dim(3),
                "twice the width of 'cos_cache' and the rotated length");

  // A single number is the position of the first token.
  const Dim length = input.dim(-2);
  Value positions = cast(node.input(1), DType::kInt64);
  if (positions.rank() < 2) positions = reshape(positions, {1, 1}) + iota(graph, length);
  expect_shape(positions, {positions.dim(0), length}, "position_ids");
  const Value cosines = angles_at(node.input(2), positions, is_packed ? 2 : 1);
  const Value sines = angles_at(node.input(3), positions, is_packed ? 2 : 1);
  return {reshape(rotate_pairs(x, cosines, sines, node.get_flag("interleaved")), input.shape())};
}

}  // namespace

Operators microsoft_attention_operators() {
  return {
      {"Attention", 1, import_microsoft_attention, kMicrosoftDomain},
      {"MultiHeadAttention", 1, import_multi_head_attention, kMicrosoftDomain},
      {"QAttention", 1, import_quantized_attention, kMicrosoftDomain},
      {"RotaryEmbedding", 1, import_microsoft_rotary_embedding, kMicrosoftDomain},
  };
}

}  // namespace kiln::frontend::onnx
