#include <cmath>

#include "common/op_defs/normalize.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/linear.h"
#include "compiler/ops/shape.h"
#include "compiler/passes/patterns.h"
#include "compiler/passes/recognize.h"

namespace kiln {
namespace {

/// scale * q k', with at most a replacement of masked scores and then an added mask.
struct Scores {
  Value q;
  Value k_transposed;
  double scale = 1;
  Value added;
  Node* replacement = nullptr;
  bool replaces_where_true = false;
};

bool hides(Value fill) { return scalar_value(fill).value_or(0) <= kHidingMask; }

std::optional<Scores> match_unmasked(Value value) {
  const WithScalar scaled = without_scaling(value);
  const auto product = scaled.x.match_sole<MatMul>();
  if (!product || !is_used_once(value)) return std::nullopt;
  const WithScalar q = without_scaling(product->input(0));
  const WithScalar k = without_scaling(product->input(1));
  return Scores{q.x, k.x, scaled.scalar * q.scalar * k.scalar};
}

std::optional<Scores> match_replaced(Value value) {
  const auto select = value.match_sole<Select>();
  if (!select) return match_unmasked(value);
  const bool where_true = hides(select->input(1));
  if (!where_true && !hides(select->input(2))) return std::nullopt;
  std::optional<Scores> scores = match_unmasked(select->input(where_true ? 2 : 1));
  if (scores) scores->replacement = &select->node, scores->replaces_where_true = where_true;
  return scores;
}

std::optional<Scores> match_scores(Value value) {
  const auto sum = match_binary(value, BinaryFn::kAdd);
  if (!sum || !is_used_once(value)) return match_replaced(value);
  for (const auto& [side, other] : {*sum, Operands{sum->b, sum->a}}) {
    if (std::optional<Scores> scores = match_replaced(side)) {
      scores->added = other;
      return scores;
    }
  }
  return std::nullopt;
}

Value additive_mask(const Scores& scores) {
  if (!scores.replacement) return scores.added;
  const Node& select = *scores.replacement;
  const Value zero = scalar_like(scores.q, 0);
  const Value mask = scores.replaces_where_true
                         ? kiln::select(select.input(0), select.input(1), zero)
                         : kiln::select(select.input(0), zero, select.input(2));
  return scores.added ? mask + scores.added : mask;
}

/// `p`, if `value` is select(isnan(p), 0, p): how exporters give zeros for a fully masked row.
Value without_nan_guard(Value value) {
  const auto select = value.match_sole<Select>();
  if (!select || scalar_value(select->input(1)) != 0.0) return {};
  const Value p = select->input(2);
  return match_unary(select->input(0), UnaryFn::kIsNan) == p && p.uses().size() == 2 &&
                 p.rank() == value.rank()
             ? p
             : Value();
}

std::optional<Value> recognize_attention(Match<MatMul> match) {
  const Value guarded = without_nan_guard(match.input(0));
  const auto softmax = guarded ? guarded.match<Softmax>() : match.input(0).match_sole<Softmax>();
  const Value v = match.input(1);
  const int rank = v.rank();
  if (!softmax || softmax->op.log || softmax->op.axis != rank - 1 ||
      softmax->output().rank() != rank || rank > 4 || v.dtype() != DType::kFloat32) {
    return std::nullopt;
  }
  const std::optional<Scores> scores = match_scores(softmax->input(0));
  if (!scores || !std::isnormal(static_cast<float>(scores->scale))) return std::nullopt;

  // The op lets only the mask broadcast.
  const Value q = scores->q;
  const Value k = scores->k_transposed;
  if (q.rank() != rank || k.rank() != rank) return std::nullopt;
  for (int axis = 0; axis < rank - 1; ++axis) {
    if (match.output().dim(axis) != q.dim(axis)) return std::nullopt;
    if (axis < rank - 2 && (k.dim(axis) != q.dim(axis) || v.dim(axis) != q.dim(axis)))
      return std::nullopt;
  }
  Graph& graph = match.node.graph();
  graph.facts().equate_namesakes(k.dim(-1), v.dim(-2),
                                 [&] { return graph.origin().text() + ": the lengths"; });
  if (k.dim(-1) != v.dim(-2)) return std::nullopt;
  const Attention op{.scale = static_cast<float>(scores->scale),
                     .zero_masked_rows = static_cast<bool>(guarded),
                     .mask_hides = scores->replacement != nullptr};
  const Value result = attention(op, with_rank(q, 4), with_rank(swap_axes(k, -1, -2), 4),
                                 with_rank(v, 4), additive_mask(*scores));
  return reshape(result, match.output().shape());
}

}  // namespace

Rules attention_rules() { return {recognize_attention}; }

}  // namespace kiln
