#include "ops/transposed_conv.h"

#include "base/integer.h"
#include "ops/shape.h"
#include "ops/window.h"

// With stride s, result m * s + p takes only the taps p, p + s, p + 2s, ... So each phase p is an
// ordinary convolution with a filter 1/s as long. One Conv computes every phase as channels of its
// own, and a transpose interleaves them.

namespace kiln {
namespace {

/// Pads one axis at its end.
Value pad_axis(Value x, int axis, const Dim& amount) {
  Dims after(x.rank(), 0);
  after[axis] = amount;
  return pad(x, Dims(x.rank(), 0), after);
}

/// Puts `dilation - 1` zeros between the taps along one axis.
Value dilate(Value filter, int axis, int64_t dilation) {
  const Dim span = (filter.dim(axis) - 1) * dilation + 1;
  const Value spread = pad_axis(unsqueeze(filter, {axis + 1}), axis + 1, dilation - 1);
  return slice(flatten(spread, axis, axis + 2), axis, 0, span);
}

/// The filter of the Conv, whose output channels are ordered (group, phases..., channel). A filter
/// that is being trained is rearranged on every run, so the taps are padded and reversed while they
/// are the outermost axes, and move in long runs.
Value phase_filter(const Window& window, int64_t groups, Value filter) {
  const int rank = window.rank();
  const Dim inputs = floor_div(filter.dim(0), groups);
  const Dim outputs = filter.dim(1);
  filter = reshape(filter, {groups, inputs, outputs, product(window.size)});
  Dims shape = to_dims(window.size);
  shape.push_back(outputs * inputs * groups);
  filter = reshape(transpose(filter, {3, 0, 2, 1}), shape);

  Dims split;
  Ints order = {2 * rank};
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t stride = window.strides[axis];
    const int64_t taps = ceil_div(window.size[axis], stride);
    filter = pad_axis(filter, axis, taps * stride - window.size[axis]);
    split.insert(split.end(), {taps, stride});
    order.push_back(2 * axis + 1);
  }
  split.insert(split.end(), {groups, outputs, inputs});
  order.insert(order.end(), {2 * rank + 1, 2 * rank + 2});
  filter = reshape(filter, split);
  for (int axis = 0; axis < 2 * rank; axis += 2) {
    filter = slice(filter, axis, split[axis] - 1, split[axis], -1);
    order.push_back(axis);
  }
  return flatten(transpose(filter, order), 0, rank + 2);
}

Value phase_bias(const Window& window, int64_t groups, Value bias) {
  const Dim channels = floor_div(bias.dim(0), groups);
  const Dims shape = {groups, product(to_dims(window.strides)), channels};
  return flatten(expand(reshape(bias, {groups, 1, channels}), shape), 0, 3);
}

/// From [batch, blocks..., (group, phases..., channel)] to [batch, spatial..., channels].
Value interleave(Value phases, const Ints& strides, int64_t groups, const Dim& group_channels) {
  const int rank = std::ssize(strides);
  const Dims& blocks = phases.shape();
  Dims split(blocks.begin(), blocks.end() - 1);
  Dims merged = {blocks[0]};
  Ints order = {0};
  // Without an axis for a single group, one spatial axis needs no transpose at all.
  if (groups > 1) split.push_back(groups);
  for (int axis = 0; axis < rank; ++axis) {
    order.insert(order.end(), {1 + axis, std::ssize(split)});
    split.push_back(strides[axis]);
    merged.push_back(blocks[1 + axis] * strides[axis]);
  }
  if (groups > 1) order.push_back(1 + rank);
  order.push_back(std::ssize(split));
  split.push_back(group_channels);
  merged.push_back(group_channels * groups);
  return reshape(transpose(reshape(phases, split), order), merged);
}

}  // namespace

Value transposed_conv(Window window, int64_t groups, Value x, Value filter, Value bias) {
  const int rank = window.rank();
  Conv op{.window = window, .groups = groups};
  Dims starts;
  Dims sizes;
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t stride = window.strides[axis];
    const Dim length = x.dim(2 + axis);
    const int64_t last_tap = checked_mul(window.size[axis] - 1, window.dilations[axis]);
    if (stride > 1 && window.dilations[axis] > 1) {
      filter = dilate(filter, 2 + axis, window.dilations[axis]);
      window.size[axis] = last_tap + 1;
      op.window.dilations[axis] = 1;
    }
    const Dim begin = window.pads_before[axis];
    const Dim end = (length - 1) * stride + last_tap + 1 - window.pads_after[axis];
    x.graph().require(Relation::kAtMost, begin, end, "the start and the end of the cropped result");

    // The Conv computes only the blocks of `stride` results that the crop touches.
    const int64_t reach = last_tap / stride;
    const Dim first_block = min(floor_div(begin, stride), reach);
    op.window.size[axis] = ceil_div(window.size[axis], stride);
    op.window.strides[axis] = 1;
    op.window.pads_before[axis] = reach - first_block;
    op.window.pads_after[axis] = max(ceil_div(end - length * stride, stride), 0);
    starts.push_back(begin - first_block * stride);
    sizes.push_back(end - begin);
  }
  const Value phases = conv(op, x, phase_filter(window, groups, filter),
                            bias ? phase_bias(window, groups, bias) : bias);

  // The tuned convolutions run channels-last, so these two transposes cancel against theirs.
  Value y = interleave(to_channels_last(phases), window.strides, groups, filter.dim(1));
  for (int axis = 0; axis < rank; ++axis) y = slice(y, 1 + axis, starts[axis], sizes[axis]);
  return to_channels_first(y);
}

}  // namespace kiln
