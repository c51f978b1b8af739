#include "compiler/ops/shape.h"

#include "compiler/autodiff/builders.h"
#include "compiler/autodiff/rules.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/sizes.h"

namespace kiln {
namespace {

/// Undoes taking the elements at the vector `sources` along one axis, which had `size` of them.
Value sum_at(Value g, Value sources, int axis, const Dim& size) {
  Dims shape = g.shape();
  shape[axis] = size;
  return sum_gathered(g, sources, axis, shape);
}

Dims negated(Dims dims) {
  for (Dim& dim : dims) dim = -dim;
  return dims;
}

void backward(const Reshape& /*op*/, Backward& back) { back.give(0, back.gradient()); }

void backward(const Transpose& op, Backward& back) {
  back.give(0, transpose(back.gradient(), inverse_permutation(op.perm)));
}

void backward(const Expand& /*op*/, Backward& back) { back.give_summed(0, back.gradient()); }

void backward(const Tile& op, Backward& back) {
  Value g = back.gradient();
  Dims shape = g.shape();
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (op.repeats[axis] == 1) continue;
    shape[axis] = back.input(0).dim(axis);
    const std::span sizes(shape);
    g = sum(
        reshape(g, {product(sizes.first(axis)), op.repeats[axis], product(sizes.subspan(axis))}),
        {1});
  }
  back.give(0, g);
}

void backward(const Slice& op, Backward& back) {
  Graph& graph = back.graph();
  Value g = back.gradient();
  Dims before(g.rank(), 0);
  Dims after = before;
  for (int axis = 0; axis < g.rank(); ++axis) {
    const Dim size = back.input(0).dim(axis);
    const Dim count = g.dim(axis);
    if (op.steps[axis] == 1) {
      before[axis] = op.starts[axis];
      after[axis] = size - count - op.starts[axis];
    } else {
      const Value steps = iota(graph, count) * size_scalar(graph, op.steps[axis]);
      g = sum_at(g, steps + size_scalar(graph, op.starts[axis]), axis, size);
    }
  }
  back.give(0, pad(g, before, after));
}

void backward(const Concat& op, Backward& back) {
  Dim start = 0;
  for (int i = 0; i < std::ssize(back.node().inputs()); ++i) {
    const Dim count = back.input(i).dim(op.axis);
    if (back.wants(i)) back.give(i, slice(back.gradient(), op.axis, start, count));
    start = start + count;
  }
}

void backward(const Pad& op, Backward& back) {
  const Value x = back.input(0);
  Value g = back.gradient();
  if (op.mode == Pad::Mode::kConstant) {
    back.give(0, pad(g, negated(op.before), negated(op.after)));
    if (!back.wants(1)) return;
    return back.give_summed(
        1, g * pad(zeros_like(x), op.before, op.after, op.mode, scalar_like(x, 1)));
  }
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (op.before[axis] == 0 && op.after[axis] == 0) continue;
    const Value places = iota(back.graph(), x.dim(axis));
    g = sum_at(g, pad(places, {op.before[axis]}, {op.after[axis]}, op.mode), axis, x.dim(axis));
  }
  back.give(0, g);
}

void backward(const Gather& op, Backward& back) {
  const Value indices = cast(back.input(1), DType::kInt64);
  Dims shape = back.input(0).shape();
  if (op.axis > 0) return back.give(0, sum_gathered(back.gradient(), indices, op.axis, shape));
  shape[0] = indices.type().size();
  const Value rows = reshape(back.gradient(), shape);
  back.give_rows(0, reshape(indices, {shape[0]}), rows);
}

}  // namespace

GradientRules shape_rules() {
  return {
      rule<Reshape, backward>(), rule<Transpose, backward>(), rule<Expand, backward>(),
      rule<Tile, backward>(),    rule<Slice, backward>(),     rule<Concat, backward>(),
      rule<Pad, backward>(),     rule<Gather, backward>(),
  };
}

}  // namespace kiln
