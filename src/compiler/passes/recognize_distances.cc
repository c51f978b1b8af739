#include <algorithm>

#include "common/op_defs/linear.h"
#include "common/op_defs/reduce.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/distance.h"
#include "compiler/ops/shape.h"
#include "compiler/passes/patterns.h"
#include "compiler/passes/recognize.h"

namespace kiln {
namespace {

using Rewritten = std::optional<Value>;

/// `x`, if `value` is x * x.
Value squared(Value value) {
  const auto product = match_binary(value, BinaryFn::kMul);
  return product && product->a == product->b ? product->a : Value();
}

/// Sees through a cast that widens a float.
std::optional<Operands> match_difference(Value value) {
  const auto wide = value.match<Cast>();
  if (wide && is_float(wide->input(0).dtype()) &&
      bit_width(wide->input(0).dtype()) < bit_width(wide->op.to)) {
    value = wide->input(0);
  }
  return match_binary(value, BinaryFn::kSub);
}

Ints joined(Ints first, const Ints& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// `x` as a matrix, with a row for each position along `axes`. It has size 1 along `others`.
Value as_rows(Value x, const Ints& axes, const Ints& others, int64_t summed, const Dim& length) {
  const Value ordered = simplest_transpose(x, joined(joined(axes, others), {summed}));
  const Dim rows = product(pick(x.shape(), axes));
  return expand(reshape(ordered, {rows, x.dim(summed)}), {rows, length});
}

/// sum(abs(x - y)) or sum((x - y)^2) along one axis, where no other axis is both x's and y's.
Rewritten recognize_broadcast(Match<Reduce> total) {
  const DType dtype = total.output().dtype();
  if (total.op.fn != Reduce::Fn::kSum || total.op.axes.size() != 1 || !is_float(dtype)) return {};
  const Value magnitude = match_unary(total.input(0), UnaryFn::kAbs);
  Value term = magnitude ? magnitude : squared(total.input(0));
  if (const Value inner = match_unary(term, UnaryFn::kAbs)) term = inner;
  const auto difference = match_difference(term);
  if (!difference) return {};

  const Dims shape = total.input(0).shape();
  const int rank = total.input(0).rank();
  const int64_t summed = total.op.axes[0];
  const Value x = with_rank(difference->a, rank);
  const Value y = with_rank(difference->b, rank);
  Ints x_axes, y_axes;
  for (int axis = 0; axis < rank; ++axis) {
    if (axis == summed) continue;
    if (x.dim(axis) != 1 && y.dim(axis) != 1) return {};
    (x.dim(axis) == 1 ? y_axes : x_axes).push_back(axis);
  }
  // Against a single row, the differences are no larger than the operands.
  if (product(pick(shape, x_axes)) == 1 || product(pick(shape, y_axes)) == 1) return {};

  Value a = cast(as_rows(x, x_axes, y_axes, summed, shape[summed]), dtype);
  Value b = cast(as_rows(y, y_axes, x_axes, summed, shape[summed]), dtype);
  // Distances are symmetric, and this order most often needs no transpose.
  if (keeps_order(shape, joined(y_axes, x_axes))) std::swap(a, b), std::swap(x_axes, y_axes);
  const Ints order = joined(joined(x_axes, y_axes), {summed});
  const Value d = distance(magnitude ? Metric::kL1 : Metric::kSquaredL2, a, b);
  return simplest_transpose(reshape(d, pick(total.output().shape(), order)),
                            inverse_permutation(order));
}

bool is_column_of_ones(Value x) {
  if (x.dim(1) != 1) return false;
  if (const auto expanded = x.match<Expand>()) return scalar_value(expanded->input(0)) == 1.0;
  if (!x.constant() || x.dtype() != DType::kFloat32) return false;
  return std::ranges::all_of(x.constant()->elements<float>(), [](float one) { return one == 1; });
}

bool is_squared_lengths(Value value, Value rows) {
  const auto total = value.match<Reduce>();
  return total && total->op.fn == Reduce::Fn::kSum && total->op.axes == Ints{1} &&
         squared(total->input(0)) == rows;
}

/// The three parts of a matrix that is joined from columns, or none.
Values three_parts(Value matrix) {
  const auto parts = matrix.match<Concat>();
  if (!parts || matrix.rank() != 2 || parts->op.axis != 1) return {};
  return parts->node.inputs().size() == 3 ? parts->node.inputs() : Values();
}

/// [-2 a, |a|^2, 1] times the transpose of [b, 1, |b|^2], which is how `torch.cdist` is exported.
Rewritten recognize_expansion(Match<MatMul> product) {
  const auto transposed = product.input(1).match<Transpose>();
  if (!transposed || !is_float(product.output().dtype())) return {};
  const Values left = three_parts(product.input(0));
  const Values right = three_parts(transposed->input(0));
  if (left.empty() || right.empty() || transposed->op.perm != Ints{1, 0}) return {};
  const auto [a, factor] = without_scaling(left[0]);
  const Value b = right[0];
  const bool matches = factor == -2 && is_squared_lengths(left[1], a) &&
                       is_column_of_ones(left[2]) && is_column_of_ones(right[1]) &&
                       is_squared_lengths(right[2], b);
  return matches ? Rewritten(distance(Metric::kSquaredL2, a, b)) : std::nullopt;
}

/// The square root of `x`, if that is squared distances, which nothing else reads, in any order.
Value root_of(Value x) {
  constexpr size_t kMaxMoves = 8;
  std::vector<Op> moves;
  for (; moves.size() < kMaxMoves && (x.match_sole<Reshape>() || x.match_sole<Transpose>());
       x = x.node().input(0)) {
    moves.push_back(x.node().op());
  }
  const auto squares = x.match_sole<Distance>();
  if (!squares || squares->op.metric != Metric::kSquaredL2) return {};
  Value root = distance(Metric::kL2, squares->input(0), squares->input(1));
  for (; !moves.empty(); moves.pop_back()) root = x.graph().add(moves.back(), {root});
  return root;
}

Rewritten absorb_square_root(Match<Unary> match) {
  const Value root = match.op.fn == UnaryFn::kSqrt ? root_of(match.input(0)) : Value();
  return root ? Rewritten(root) : std::nullopt;
}

/// x^0.5, and max(x, 0), which guards the expansion's root against negative results.
Rewritten absorb_scalar_step(Match<Binary> match) {
  const auto step = match_with_scalar(match.output(), match.op.fn);
  if (!step) return {};
  if (match.op.fn == BinaryFn::kMax && step->scalar == 0 && step->x.match<Distance>())
    return step->x;
  const Value root =
      match.op.fn == BinaryFn::kPow && step->scalar == 0.5 ? root_of(step->x) : Value();
  return root ? Rewritten(root) : std::nullopt;
}

}  // namespace

Rules distance_patterns() {
  return {recognize_broadcast, recognize_expansion, absorb_square_root, absorb_scalar_step};
}

}  // namespace kiln
