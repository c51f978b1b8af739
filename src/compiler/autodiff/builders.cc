#include "compiler/autodiff/builders.h"

#include <algorithm>

#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/index.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/shape.h"

namespace kiln {
namespace {

/// One run of neighboring axes at a time, which is the form that reduces fastest.
Value sum_runs(Value x, Ints axes) {
  if (axes.empty()) return x;
  if (const auto moved = x.match<Transpose>(); moved && !moved->input(0).match<Transpose>()) {
    axes = pick(moved->op.perm, axes);
    std::ranges::sort(axes);
    return transpose(sum_runs(moved->input(0), axes), moved->op.perm);
  }
  Ints run;
  while (!axes.empty() && (run.empty() || axes.back() + 1 == run.back())) {
    run.push_back(axes.back());
    axes.pop_back();
  }
  return sum_runs(sum(x, run), axes);
}

/// For a `size` that is either 1 or that of the axis, as only a run can tell.
Value sum_if_stretched(Value x, int axis, const Dim& size) {
  Dims shape = x.shape();
  const Dims split = {product(std::span(shape).first(axis)), if_zero(size - 1, shape[axis], 1),
                      size * product(std::span(shape).subspan(axis + 1))};
  shape[axis] = size;
  return reshape(sum(reshape(x, split), {1}), shape);
}

}  // namespace

Value zeros_like(Value x) { return filled(x.graph(), x.shape(), 0, x.dtype()); }

Value only_where(Value condition, Value value) {
  return select(condition, value, scalar_like(value, 0));
}

Value sum_to(Value x, const Dims& shape) {
  Dims aligned = shape;
  aligned.insert(aligned.begin(), x.rank() - shape.size(), 1);
  Ints stretched;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (aligned[axis] == 1 && x.dim(axis) != 1) stretched.push_back(axis);
  }
  x = sum_runs(x, stretched);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (aligned[axis] != x.dim(axis) && !provably_different(aligned[axis], 1)) {
      x = sum_if_stretched(x, axis, aligned[axis]);
    }
  }
  return reshape(x, shape);
}

Value add_rows(Value x, Value indices, Value rows) {
  return x.graph().add(ScatterNd{Combine::kAdd}, {x, unsqueeze(indices, {1}), rows});
}

Value sum_gathered(Value slices, Value indices, int64_t axis, const Dims& shape) {
  Ints to_front = axis_range(0, std::ssize(shape));
  std::rotate(to_front.begin(), to_front.begin() + axis, to_front.begin() + axis + 1);
  Dims listed = shape;
  listed[axis] = indices.type().size();
  const Value sums =
      add_rows(filled(slices.graph(), pick(shape, to_front), 0, slices.dtype()),
               reshape(indices, {listed[axis]}), transpose(reshape(slices, listed), to_front));
  return transpose(sums, inverse_permutation(to_front));
}

}  // namespace kiln
