#include "kernels/portable/pad.h"

#include <algorithm>

#include "kernels/portable/numeric.h"

namespace kiln::portable {
namespace {

/// The index in [0, size) whose element pads `position`, which lies outside.
int64_t padding_source(Pad::Mode mode, int64_t position, int64_t size) {
  if (mode == Pad::Mode::kEdge || size == 1) return position < 0 ? 0 : size - 1;
  const int64_t period = mode == Pad::Mode::kWrap ? size : 2 * (size - 1);
  const int64_t phase = position - floor_div(position, period) * period;
  return phase < size ? phase : period - phase;
}

/// Grows the box of `y` that starts at `corner` to the whole of `y`, axis by axis.
void extend_box(Pad::Mode mode, const TensorView& y, Extents corner, Extents box,
                StridedCopy copy) {
  const Extents strides = row_major_strides(y.shape);
  for (int axis = y.rank(); axis-- > 0;) {
    const int64_t begin = corner[axis];
    const int64_t size = box[axis];
    corner[axis] = 0;
    box[axis] = 1;
    const LoopNest slab(box, {strides, strides});
    const auto slab_at = [&](int64_t i) {
      return element_at(y, offset_of(corner, strides) + i * strides[axis]);
    };
    const auto fill = [&](int64_t i) {
      copy(slab, y.dtype, slab_at(i), slab_at(begin + padding_source(mode, i - begin, size)));
    };
    for (int64_t i = 0; i < begin; ++i) fill(i);
    for (int64_t i = begin + size; i < y.dim(axis); ++i) fill(i);
    box[axis] = y.dim(axis);
  }
}

void fill_box(const TensorView& y, int64_t first, IntsView box, const TensorView& value,
              StridedCopy copy) {
  if (product(box) == 0) return;
  copy({box, {row_major_strides(y.shape), Extents(y.rank(), 0)}}, y.dtype, element_at(y, first),
       value.data);
}

/// Fills all of `y` but the box that starts at `corner`.
void fill_around_box(const TensorView& y, IntsView corner, IntsView box, const TensorView& value,
                     StridedCopy copy) {
  const Extents strides = row_major_strides(y.shape);
  Extents slab = y.shape;
  int64_t first = 0;
  for (int axis = 0; axis < y.rank(); ++axis) {
    const int64_t end = corner[axis] + box[axis];
    slab[axis] = corner[axis];
    fill_box(y, first, slab, value, copy);
    slab[axis] = y.dim(axis) - end;
    fill_box(y, first + end * strides[axis], slab, value, copy);
    slab[axis] = box[axis];
    first += corner[axis] * strides[axis];
  }
}

}  // namespace

void pad(const Pad& op, KernelCall& call, StridedCopy copy) {
  const TensorView x = call.input(0);
  const TensorView y = call.output(0);
  Extents from;
  Extents to;
  Extents kept;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t before = call.size(op.before[axis]);
    const int64_t cropped_after = std::max<int64_t>(-call.size(op.after[axis]), 0);
    from.push_back(std::max<int64_t>(-before, 0));
    to.push_back(std::max<int64_t>(before, 0));
    kept.push_back(std::max<int64_t>(x.dim(axis) - from.back() - cropped_after, 0));
  }

  const bool is_constant = op.mode == Pad::Mode::kConstant;
  if (product(kept) == 0) {
    if (is_constant) return fill_box(y, 0, y.shape, call.input(1), copy);
    fail("only constant padding can extend the empty shape {}", shape_text(kept));
  }
  const Extents x_strides = row_major_strides(x.shape);
  const Extents y_strides = row_major_strides(y.shape);
  copy({kept, {y_strides, x_strides}}, y.dtype, element_at(y, offset_of(to, y_strides)),
       element_at(x, offset_of(from, x_strides)));
  if (is_constant) return fill_around_box(y, to, kept, call.input(1), copy);
  extend_box(op.mode, y, to, kept, copy);
}

}  // namespace kiln::portable
