#include "compiler/generation/find_cache.h"

#include "compiler/ops/cached_attention.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/shape.h"
#include "compiler/passes/cleanup.h"
#include "compiler/passes/patterns.h"
#include "compiler/passes/recognize.h"
#include "compiler/passes/simplify.h"

namespace kiln::generation {
namespace {

struct Joined {
  Value past;
  Value added;
};

std::optional<Joined> match_joined(Value x, const StepInputs& inputs) {
  const auto keeps_heads = [](Value y) {
    const Value from = y.match<Reshape>() || y.match<Cast>() ? y.node().input(0) : Value();
    return from && from.rank() >= 2 && from.dim(-1) == y.dim(-1) && from.dim(-2) == y.dim(-2);
  };
  while (keeps_heads(x)) x = x.node().input(0);
  if (const StepInputs::Past* past = inputs.find_past(x)) {
    return past->is_of_source ? std::optional(Joined{x}) : std::nullopt;
  }
  const auto joined = x.match<Concat>();
  if (!joined || joined->op.axis != 2 || joined->node.inputs().size() != 2) return std::nullopt;
  const StepInputs::Past* past = inputs.find_past(joined->input(0));
  if (!past || past->is_of_source || joined->input(1).dim(2) != 1) return std::nullopt;
  return Joined{joined->input(0), joined->input(1)};
}

/// Turns cap * tanh(scores / cap) into the scores, and notes the cap.
void remove_softcaps(Graph& graph, StepInputs& inputs) {
  for (const Node& node : graph) {
    const auto capped =
        node.output_count() == 1 ? match_with_scalar(node.output(), BinaryFn::kMul) : std::nullopt;
    const Value scores =
        capped && is_used_once(capped->x) ? match_unary(capped->x, UnaryFn::kTanh) : Value();
    const auto product = scores ? without_scaling(scores).x.match<MatMul>() : std::nullopt;
    if (product && capped->scalar > 0 &&
        inputs.cap_scores(product->input(1), static_cast<float>(capped->scalar))) {
      graph.replace_uses(capped->x, scores);
    }
  }
  remove_dead_code(graph);
}

int64_t fixed_size(const Dim& size, std::string_view what) {
  if (size.constant().value_or(0) < 1) fail("{} must be fixed, but is {}", what, size.text());
  return size.offset();
}

}  // namespace

std::vector<CacheReader> find_cache_readers(Graph& graph, StepInputs& inputs) {
  remove_softcaps(graph, inputs);
  recognize(graph);
  simplify(graph);
  share_heads(graph);
  merge_common_subexpressions(graph);

  std::vector<CacheReader> readers;
  for (Node& node : graph) {
    if (!node.op().as<Attention>()) continue;
    const std::optional<Joined> keys = match_joined(node.input(1), inputs);
    const std::optional<Joined> values = match_joined(node.input(2), inputs);
    if (!keys || !values) continue;
    readers.push_back({&node, keys->past, values->past, keys->added, values->added});
  }
  return readers;
}

void attend_to_cache(const CacheReader& reader, const std::optional<MaskRule>& mask,
                     StepInputs& inputs) {
  Node& node = *reader.attention;
  Graph& graph = node.graph();
  const Attention& attention = *node.op().as<Attention>();
  const Value q = node.input(0);
  const Dim rows = inputs.rows();
  if (q.dim(2) != 1 || (attention.causal &&
                        graph.facts().resolve(attention.causal_offset) != inputs.past_length())) {
    fail("its queries are not those of the newest token");
  }
  // The heads may have been moved into the batch.
  const Dim all_heads = q.dim(0) * q.dim(1);
  const Dim heads = all_heads.substitute(
      [&](int id) { return id == rows.symbol_id() ? std::optional(Dim(1)) : std::nullopt; });
  const CacheSlot shape{0, fixed_size(reader.past_keys.dim(1), "its number of key heads"),
                        fixed_size(q.dim(3), "the size of its keys"),
                        fixed_size(node.output().dim(3), "the size of its values")};
  const CachedAttention op{.slot = inputs.slot_of(reader.past_keys, reader.past_values, shape),
                           .scale = attention.scale,
                           .window = mask ? mask->window : 0,
                           .softcap = inputs.find_past(reader.past_keys)->softcap,
                           .reads_source = !reader.new_keys};

  graph.insert_before(node);
  const auto by_token = [&](Value x, const Dim& count) {
    return x ? reshape(cast(x, DType::kFloat32), {rows, count, x.dim(3)}) : x;
  };
  const Value result =
      graph.add(op, {by_token(q, heads),
                     by_token(reader.new_keys, shape.heads),
                     by_token(reader.new_values, shape.heads),
                     mask && mask->bias ? graph.add_constant(*mask->bias) : Value(),
                     {}});
  graph.replace_uses(node.output(),
                     reshape(cast(result, node.output().dtype()), node.output().shape()));
  graph.insert_at_end();
}

}  // namespace kiln::generation
