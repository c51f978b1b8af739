#include <limits>

#include "compiler/frontend/attention_parts.h"
#include "compiler/frontend/expect.h"
#include "compiler/frontend/onnx/arguments.h"
#include "compiler/frontend/onnx/scope.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/normalize.h"
#include "compiler/ops/recurrent.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/sizes.h"

namespace kiln::frontend::onnx {
namespace {

/// An input of Attention as heads, which it either is already or is split into.
Value read_heads(const NodeContext& node, int index, std::string_view name,
                 std::string_view count_attribute) {
  const Value x = node.input(index);
  expect_float(x, name);
  if (x.rank() == 3) return split_heads(x, positive_attribute(node, count_attribute), name);
  expect_rank(x, 4, name);
  return x;
}

Value read_mask(const NodeContext& node, Value q, const Dim& keys) {
  Graph& graph = node.graph();
  Value mask = node.optional_input(3);
  if (mask) {
    mask = mask.dtype() == DType::kBool ? additive_mask(mask, q) : cast(mask, q.dtype());
  }
  // From opset 24, a short mask hides the keys that it does not reach.
  if (mask && mask.rank() > 0 && node.opset() >= 24) {
    graph.require(Relation::kAtMost, mask.dim(-1), keys, "the lengths of 'attn_mask' and the keys");
    Dims after(mask.rank(), 0);
    after.back() = keys - mask.dim(-1);
    mask = pad(mask, Dims(mask.rank(), 0), after, Pad::Mode::kConstant,
               scalar_like(q, -std::numeric_limits<double>::infinity()));
  }
  return mask;
}

/// Hides the keys that lie beyond the valid ones, in a query's future, or outside its window.
/// Queries follow the past, or else end with the valid keys of a cache that is kept outside.
void limit_keys(const NodeContext& node, Value past, AttentionJob& job) {
  Graph& graph = node.graph();
  const Value lengths = node.optional_input(6);
  expect_shape(lengths, {job.q.dim(0)}, "nonpad_kv_seqlen");
  const Dim past_length = past ? past.dim(2) : Dim(0);
  const bool is_external = lengths && !past;
  const Value key = iota(graph, job.k.dim(2));
  const Value first = is_external ? along_axis(lengths, 0, 4) - size_scalar(graph, job.q.dim(2))
                                  : size_scalar(graph, past_length);
  const Value query = first + unsqueeze(iota(graph, job.q.dim(2)), {1});
  const auto show = [&](Value visible) { job.visible = both(job.visible, visible); };
  const auto window = [&](std::string_view name) {
    const int64_t size = node.get_int(name, -1);
    if (size < -1) fail("attribute '{}' must be -1 or more, but is {}", name, size);
    return size < 0 ? Value() : size_scalar(graph, std::min(size, kMaxSize));
  };

  if (lengths) show(less(key, along_axis(lengths, 0, 4)));
  if (const Value size = window("left_window_size")) show(less_equal(query - size, key));
  if (const Value size = window("right_window_size")) show(less_equal(key, query + size));
  if (!node.get_flag("is_causal")) return;
  if (is_external) return show(less_equal(key, query));
  job.causal_offset = past_length;
}

/// The type to compute in: `softmax_precision` matters only if it asks for more than float32.
DType working_type(const NodeContext& node, Value q) {
  const std::optional<DType> asked = node.find<DType>("softmax_precision");
  return asked == DType::kFloat64 ? *asked : q.dtype();
}

Values import_attention(const NodeContext& node) {
  const Value q = read_heads(node, 0, "Q", "q_num_heads");
  const Value past_keys = node.optional_input(4);
  const Value past_values = node.optional_input(5);
  if (!past_keys != !past_values) fail("'past_key' and 'past_value' must be given together");
  const Value k = with_past(past_keys, read_heads(node, 1, "K", "kv_num_heads"));
  const Value v = with_past(past_values, read_heads(node, 2, "V", "kv_num_heads"));

  const DType dtype = working_type(node, q);
  AttentionJob job{.q = cast(q, dtype),
                   .k = cast(k, dtype),
                   .v = v,
                   .scale = node.find<float>("scale"),
                   .softcap = node.get_float("softcap", 0)};
  job.mask = read_mask(node, job.q, k.dim(2));
  limit_keys(node, past_keys, job);
  const auto finish = [&](Value heads) {
    return cast(node.input(0).rank() == 3 ? merge_heads(heads) : heads, q.dtype());
  };
  if (!node.has_output(3)) {
    DecodingStep* step = node.scope().model().step();
    if (step && job.softcap > 0 && step->cap_scores(k, job.softcap)) job.softcap = 0;
    return {finish(attend(job)), k, v};
  }

  const AttentionSteps steps(job);
  const Values shown = {steps.scaled, steps.capped, steps.masked, steps.weights};
  const int64_t mode = node.get_int("qk_matmul_output_mode", 0);
  if (mode < 0 || mode >= std::ssize(shown)) {
    fail("attribute 'qk_matmul_output_mode' must be from 0 to 3, but is {}", mode);
  }
  return {finish(weigh_values(steps.weights, v)), k, v, cast(shown[mode], q.dtype())};
}

Values import_rotary_embedding(const NodeContext& node) {
  const Value input = node.input(0);
  const bool is_packed = input.rank() == 3;
  const Value x =
      is_packed ? unpack_heads(input, positive_attribute(node, "num_heads"), "X") : input;
  expect_rank(x, 4, "X");
  const int64_t asked = node.get_int("rotary_embedding_dim", 0);
  const Dim pairs =
      exact_quotient(node.graph(), asked != 0 ? Dim(asked) : x.dim(3), 2, "the rotated length");

  const Value positions = node.optional_input(3);
  expect_rank(positions, 2, "position_ids");
  const auto table = [&](int index, std::string_view name) {
    const Value cache = node.input(index);
    expect_rank(cache, positions ? 2 : 3, name);
    node.graph().require(Relation::kEqual, cache.dim(-1), pairs,
                         fmt::format("the last size of '{}' and half the rotated length", name));
    return unsqueeze(positions ? gather(cache, positions, 0) : cache, {is_packed ? 2 : 1});
  };
  const Value cosines = table(1, "cos_cache");
  const Value sines = table(2, "sin_cache");
  return {reshape(rotate_pairs(x, cosines, sines, node.get_flag("interleaved")), input.shape())};
}

/// Passes `x` through the subgraph of this name, if the node has one.
Value modified(const NodeContext& node, std::string_view name, Value x) {
  const AttributeProto* attribute = node.attribute(name);
  if (!attribute) return x;
  const GraphProto* body = attribute->graph.get();
  if (!body || body->inputs.size() != 1 || body->outputs.size() != 1) {
    fail("attribute '{}' must be a graph with one input and one output", name);
  }
  const Origin origin = node.graph().origin();
  Scope inner(node.scope(), node.scope().region());
  inner.define(body->inputs[0].name, x);
  const Value result = inner.import_graph(*body).at(0);
  node.graph().set_origin(origin);
  if (!result || result.dtype() != x.dtype()) {
    fail("attribute '{}' must give {}, as it takes", name, x.type().text());
  }
  expect_shape(result, Dims(x.shape()), name);
  return result;
}

Values import_flex_attention(const NodeContext& node) {
  const Value q = node.input(0);
  expect_rank(q, 4, "Q");
  expect_rank(node.input(1), 4, "K");
  expect_rank(node.input(2), 4, "V");
  const DType dtype = working_type(node, q);
  const AttentionJob job{.q = cast(q, dtype),
                         .k = cast(node.input(1), dtype),
                         .v = node.input(2),
                         .scale = node.find<float>("scale")};
  const auto has = [&](std::string_view name) { return node.attribute(name) != nullptr; };
  if (!has("score_mod") && !has("prob_mod")) return {cast(attend(job), q.dtype())};

  Value scores = scaled_scores(job);
  scores = cast(scores, node.find<DType>("softmax_precision").value_or(scores.dtype()));
  const Value weights = modified(node, "prob_mod", softmax(modified(node, "score_mod", scores), 3));
  return {cast(weigh_values(widened(weights), job.v), q.dtype())};
}

Values import_linear_attention(const NodeContext& node) {
  struct Rule {
    bool decays;
    bool corrects;
  };
  const auto rule = node.get_choice<Rule>("update_rule", "gated_delta",
                                          {{"linear", {false, false}},
                                           {"gated", {true, false}},
                                           {"delta", {false, true}},
                                           {"gated_delta", {true, true}}});
  const Value past = node.optional_input(3);
  Value decay = node.optional_input(4);
  Value rates = node.optional_input(5);
  if (rule.decays == !decay || rule.corrects == !rates) {
    fail("this 'update_rule' needs {} 'decay' and {} 'beta'", rule.decays ? "a" : "no",
         rule.corrects ? "a" : "no");
  }

  Graph& graph = node.graph();
  const int64_t heads = positive_attribute(node, "kv_num_heads");
  const int64_t query_heads = positive_attribute(node, "q_num_heads");
  const Dim readers = exact_quotient(graph, query_heads, heads, "'q_num_heads'");
  expect_float(node.input(0), "query");
  const Value q = unpack_heads(widened(node.input(0)), query_heads, "query");
  const Value k = unpack_heads(widened(node.input(1)), heads, "key");
  const Value v = unpack_heads(widened(node.input(2)), heads, "value");
  const Value state = past ? cast(past, q.dtype())
                           : filled(graph, {k.dim(0), heads, k.dim(3), v.dim(3)}, 0, q.dtype());
  expect_rank(rates, 3, "beta");
  if (decay) decay = expand(exp(unpack_heads(widened(decay), heads, "decay")), k.shape());
  if (rates) rates = expand(widened(rates), {k.dim(0), k.dim(1), heads});

  const Value grouped = reshape(q, {q.dim(0), q.dim(1), heads, readers, q.dim(3)});
  const Values results = graph.add_all(LinearAttention{}, {grouped, k, v, state, decay, rates});
  const Value y = flatten(results[0], 2, 5);
  const float scale = node.get_float("scale", 0);
  const Value scaled =
      scale != 0 ? y * scale : y / sqrt(cast(size_scalar(graph, q.dim(3)), y.dtype()));
  const DType dtype = node.input(0).dtype();
  return {cast(scaled, dtype), cast(results[1], past ? past.dtype() : dtype)};
}

}  // namespace

Operators attention_operators() {
  return {
      {"Attention", 23, import_attention},
      {"FlexAttention", 1, import_flex_attention, "ai.onnx.preview"},
      {"LinearAttention", 27, import_linear_attention},
      {"RotaryEmbedding", 23, import_rotary_embedding},
  };
}

}  // namespace kiln::frontend::onnx
