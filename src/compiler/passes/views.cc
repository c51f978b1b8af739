#include "compiler/passes/views.h"

#include "common/op_defs/shape.h"
#include "compiler/passes/patterns.h"

namespace kiln {
namespace {

Strided dense_view(Value x) {
  Dims strides(x.rank(), 1);
  for (int axis = x.rank() - 1; axis > 0; --axis) strides[axis - 1] = strides[axis] * x.dim(axis);
  return {x, {0, x.shape(), strides}};
}

bool reshape_view(const Dims& shape, StridedView& view) {
  const auto groups = group_axes(view.shape, shape);
  if (!groups) return false;
  Dims strides(shape.size(), 1);
  for (const AxisGroup& group : *groups) {
    for (size_t i = 1; i < group.from.size(); ++i) {
      const int64_t axis = group.from[i];
      if (view.strides[group.from[i - 1]] != view.strides[axis] * view.shape[axis]) return false;
    }
    Dim stride = view.strides[group.from.back()];
    for (auto axis = group.to.rbegin(); axis != group.to.rend(); ++axis) {
      strides[*axis] = stride;
      stride = stride * shape[*axis];
    }
  }
  view.strides = strides;
  return true;
}

/// A slice is taken only if it provably lies inside, since no kernel would be left to check it.
bool slice_view(const Slice& op, StridedView& view) {
  // Exporters write huge steps for a single element, and such a stride could overflow.
  constexpr int64_t kMaxStep = 1024;
  for (size_t axis = 0; axis < op.shape.size(); ++axis) {
    const int64_t step = op.steps[axis].constant().value_or(0);
    if (step < 1 || step > kMaxStep || !provably_at_most(0, op.starts[axis]) ||
        !provably_at_most(op.starts[axis] + (op.shape[axis] - 1) * step + 1, view.shape[axis])) {
      return false;
    }
    view.offset = view.offset + op.starts[axis] * view.strides[axis];
    view.strides[axis] = view.strides[axis] * step;
  }
  return true;
}

bool expand_view(const Dims& shape, StridedView& view) {
  const size_t added = shape.size() - view.shape.size();
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    const Dim& size = view.shape[axis];
    if (size != shape[added + axis]) view.strides[axis] = if_zero(size - 1, 0, view.strides[axis]);
  }
  view.strides.insert(view.strides.begin(), added, 0);
  return true;
}

/// Turns the view of the node's operand into that of its result, or returns false.
bool step(const Node& node, StridedView& view) {
  const Op& op = node.op();
  if (const auto* transpose = op.as<Transpose>()) {
    view.strides = pick(view.strides, transpose->perm);
    return true;
  }
  if (const auto* slice = op.as<Slice>()) return slice_view(*slice, view);
  if (op.as<Expand>()) return expand_view(node.output().shape(), view);
  return reshape_view(node.output().shape(), view);
}

}  // namespace

Strided find_view(Value x, bool contiguous_rows) {
  constexpr size_t kMaxSteps = 8;
  Values chain{x};
  const auto moves = [](const Op& op) {
    return op.as<Transpose>() || op.as<Reshape>() || op.as<Slice>() || op.as<Expand>();
  };
  // Work on invariant values is done once, and a view must not repeat it.
  while (chain.size() <= kMaxSteps && moves(chain.back().node().op()) &&
         (!chain.back().is_invariant() || chain.back().match<Expand>())) {
    chain.push_back(chain.back().node().input(0));
  }
  // The earliest base that works.
  for (size_t base = chain.size() - 1; base > 0; --base) {
    Strided found = dense_view(chain[base]);
    size_t next = base;
    for (; next > 0 && step(chain[next - 1].node(), found.view); --next) {
      found.view.shape = chain[next - 1].shape();
    }
    if (next == 0 && (!contiguous_rows || found.view.strides.back() == 1)) return found;
  }
  return dense_view(x);
}

}  // namespace kiln
