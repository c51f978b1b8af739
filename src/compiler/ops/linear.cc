#include "compiler/ops/linear.h"

#include <limits>

#include "compiler/ir/type_rules.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/linear_shapes.h"
#include "compiler/ops/normalize.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/sizes.h"

namespace kiln {
namespace {

/// Gives each query head its own copy of the head that its group shares.
Value repeat_heads(Value x, const Dim& heads) {
  if (x.dim(1) == heads) return x;
  const Dims grouped{x.dim(0), x.dim(1), floor_div(heads, x.dim(1)), x.dim(2), x.dim(3)};
  return reshape(expand(unsqueeze(x, {2}), grouped), {x.dim(0), heads, x.dim(2), x.dim(3)});
}

}  // namespace

Dims matmul_shape(TypeRules& rules) {
  rules.require_min_rank(0, 2);
  rules.require_min_rank(1, 2);
  const Dims a = rules.input(0).shape;
  const Dims b = rules.input(1).shape;
  if (a.back() != b.end()[-2]) {
    rules.require_equal(a.back(), b.end()[-2],
                        fmt::format("the inner sizes of {} and {}", shape_text(a), shape_text(b)));
  }
  Dims shape = rules.broadcast({a.begin(), a.end() - 2}, {b.begin(), b.end() - 2});
  shape.push_back(a.end()[-2]);
  shape.push_back(b.back());
  return shape;
}

Types infer(const MatMul& /*op*/, TypeRules& rules) {
  rules.require_real(0);
  rules.require_same_dtype(0, 1);
  return {{rules.input(0).dtype, matmul_shape(rules)}};
}

Types infer(const Attention& /*op*/, TypeRules& rules) {
  rules.require_float(0);
  for (int i = 0; i < (rules.has_input(3) ? 4 : 3); ++i) {
    rules.require_rank(i, 4);
    rules.require_same_dtype(0, i);
  }
  const Dims q = rules.input(0).shape;
  const Dims k = rules.input(1).shape;
  const Dims v = rules.input(2).shape;
  rules.require_equal(q[0], k[0], "the batch sizes of the queries and the keys");
  rules.require_equal(q[0], v[0], "the batch sizes of the queries and the values");
  rules.require_equal(k[1], v[1], "the numbers of key heads and value heads");
  rules.require_equal(q[1], floor_div(q[1], k[1]) * k[1],
                      "the number of query heads and a multiple of the key heads");
  rules.require_equal(k[2], v[2], "the numbers of keys and values");
  rules.require_equal(q[3], k[3], "the head sizes of the queries and the keys");
  if (rules.has_input(3))
    rules.require_broadcasts_to(rules.input(3).shape, {q[0], q[1], q[2], k[2]});
  return {{rules.input(0).dtype, {q[0], q[1], q[2], v[3]}}};
}

Value decompose(const Attention& op, const Values& inputs) {
  const Value q = widened(inputs[0]);
  const Value k = repeat_heads(widened(inputs[1]), q.dim(1));
  const Value v = repeat_heads(widened(inputs[2]), q.dim(1));
  const Value never = scalar_like(q, -std::numeric_limits<double>::infinity());

  Value scores = matmul(q, swap_axes(k, 2, 3)) * op.scale;
  if (inputs.size() > 3 && inputs[3]) scores = masked_scores(op, scores, widened(inputs[3]));
  if (op.causal) {
    scores = select(causal_mask(q.graph(), q.dim(2), k.dim(2), op.causal_offset), scores, never);
  }
  Value weights = softmax(scores, 3);
  if (op.zero_masked_rows) {
    const Value is_masked = equal(reduce(Reduce::Fn::kMax, scores, {3}), never);
    weights = select(is_masked, scalar_like(q, 0), weights);
  }
  return cast(matmul(weights, v), inputs[0].dtype());
}

Types infer(const RaggedAttention& /*op*/, TypeRules& rules) {
  const Dims q = rules.input(0).shape;
  return {{rules.input(0).dtype, {1, q[1], q[2], rules.input(2).dim(3)}}};
}

Value decompose(const RaggedAttention& op, const Values& inputs) {
  const Value slots = inputs[4], places = inputs[5];
  const auto padded = [&](Value x) {
    return swap_axes(gather(pad(squeeze(x, {0}), {0, 0, 0}, {0, 1, 0}), slots, 1), 0, 1);
  };
  const Value result =
      attention(op, padded(inputs[0]), padded(inputs[1]), padded(inputs[2]), inputs[3]);
  return unsqueeze(gather(flatten(swap_axes(result, 0, 1), 1, 3), places, 1), {0});
}

Value matmul(Value a, Value b) {
  if (a.rank() == 1 && b.rank() > 0) {
    return squeeze(matmul(unsqueeze(a, {0}), b), {b.rank() == 1 ? -1 : -2});
  }
  if (b.rank() == 1) return squeeze(matmul(a, unsqueeze(b, {1})), {-1});
  return a.graph().add(MatMul{}, {a, b});
}

Value causal_mask(Graph& graph, const Dim& queries, const Dim& keys, const Dim& offset) {
  const Value positions = unsqueeze(iota(graph, queries), {1});
  const Value last_key = positions + size_scalar(graph, offset);
  return less_equal(iota(graph, keys), last_key);
}

Value masked_scores(const Attention& op, Value scores, Value mask) {
  if (!op.mask_hides) return scores + mask;
  return select(less_equal(mask, scalar_like(mask, kHidingMask)), mask * op.hidden_scale,
                scores + mask);
}

Value attention(const Attention& op, Value q, Value k, Value v, Value mask) {
  return q.graph().add(op, {q, k, v, mask ? with_rank(mask, 4) : mask});
}

}  // namespace kiln
