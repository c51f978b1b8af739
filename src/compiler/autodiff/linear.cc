#include "compiler/ops/linear.h"

#include <limits>

#include "compiler/autodiff/rules.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/normalize.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/shape.h"

namespace kiln {
namespace {

constexpr double kNever = -std::numeric_limits<double>::infinity();

Value flipped(Value x) { return swap_axes(x, -1, -2); }

/// a' b. If `target` is a transposed matrix, as weights and keys often are, the matmul is made in
/// the order of its source, so that the two transposes cancel.
Value inner_products(Value a, Value b, Value target) {
  const auto moved = target.match<Transpose>();
  if (moved && moved->op.perm.back() != target.rank() - 1) return flipped(matmul(flipped(b), a));
  return matmul(flipped(a), b);
}

void backward(const MatMul& /*op*/, Backward& back) {
  const Value a = back.input(0);
  const Value b = back.input(1);
  const Value g = back.gradient();
  if (b.rank() == 2) {
    // One matrix serves every row, so the batch axes join the sum inside the matmul.
    const Value rows = flatten(g, 0, -1);
    back.give(0, matmul(rows, flipped(b)));
    return back.give(1, inner_products(flatten(a, 0, -1), rows, b));
  }
  back.give_summed(0, matmul(g, flipped(b)));
  back.give_summed(1, inner_products(a, g, b));
}

/// All that is added to the scores, or null. It is often far smaller than they are.
Value additive_mask(const Attention& op, Value q, Value k, Value mask) {
  if (!op.causal) return mask;
  const Value is_visible = causal_mask(q.graph(), q.dim(2), k.dim(2), op.causal_offset);
  if (!mask) mask = scalar_like(q, 0);
  return with_rank(select(is_visible, mask, scalar_like(q, kNever)), 4);
}

/// The weights are computed again, which saves keeping them for every layer at once.
void backward(const Attention& op, Backward& back) {
  const Value q = widened(back.input(0));
  const Value k = widened(back.input(1));
  const Value v = widened(back.input(2));
  Value g = widened(back.gradient());
  Value mask = additive_mask(op, q, k, widened(back.input(3)));
  if (mask && op.zero_masked_rows) {
    const Value zero = scalar_like(q, 0);
    const Value is_masked = equal(reduce(Reduce::Fn::kMax, mask, {3}), scalar_like(q, kNever));
    mask = select(is_masked, zero, mask);
    g = g * select(is_masked, zero, scalar_like(q, 1));
  }

  // Query heads that share their keys and values become rows of one matrix.
  const Dim rows = floor_div(q.dim(1), k.dim(1)) * q.dim(2);
  const auto grouped = [&](Value x) { return reshape(x, {q.dim(0), k.dim(1), rows, x.dim(3)}); };
  const auto by_head = [&](Value x) {
    return reshape(x, {q.dim(0), q.dim(1), q.dim(2), k.dim(2)});
  };
  const Value scores = by_head(matmul(grouped(q), flipped(k))) * op.scale;
  const Value weights = softmax(mask ? masked_scores(op, scores, mask) : scores, 3);
  back.give(2, matmul(flipped(grouped(weights)), grouped(g)));

  const Value expected = sum(g * widened(back.output()), {3});
  Value to_scores = (by_head(matmul(grouped(g), flipped(v))) - expected) * weights;
  Value to_mask = to_scores;
  // A hidden score has weight where its whole row is hidden, but no gradient.
  if (mask && op.mask_hides) {
    const Value is_hidden = less_equal(mask, scalar_like(mask, kHidingMask));
    to_mask = select(is_hidden, to_scores * op.hidden_scale, to_scores);
    to_scores = select(is_hidden, scalar_like(q, 0), to_scores);
  }
  back.give_summed(3, to_mask);
  const Value to_products = grouped(to_scores * op.scale);
  back.give(0, matmul(to_products, k));
  back.give(1, matmul(flipped(to_products), grouped(q)));
}

}  // namespace

GradientRules linear_rules() { return {rule<MatMul, backward>(), rule<Attention, backward>()}; }

}  // namespace kiln
