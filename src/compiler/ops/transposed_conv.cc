#include "compiler/ops/transposed_conv.h"

#include <algorithm>
#include <numeric>

#include "common/base/integer.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/window.h"

// With stride s, result m * s + p takes only the taps p, p + s, p + 2s, ... So each phase p is an
// ordinary convolution with a filter 1/s as long. Phases with equally many taps share one Conv, as
// channels of their own, and a transpose interleaves them. Shorter filters are not padded to the
// longest, because a tap of zero would carry a NaN to results that its pixel does not reach.

namespace kiln {
namespace {

/// Neighbouring phases of one axis that read the same pixels.
struct Phases {
  int64_t first = 0;
  int64_t count = 1;
  /// Zero for phases that no tap reaches.
  int64_t taps = 0;
  int64_t first_tap = 0;
  /// The first tap joins pixel i to block i + offset.
  int64_t offset = 0;
};

/// One spatial axis, whose results are computed in blocks of `stride`.
struct PhasedAxis {
  /// The distances between the taps of a phase, in the filter and in the input.
  int64_t tap_step = 1;
  int64_t dilation = 1;
  std::vector<Phases> phases;
  /// The blocks that are computed.
  Dim first_block;
  Dim end_block;

  int64_t reach(const Phases& some) const { return some.offset + (some.taps - 1) * dilation; }
};

PhasedAxis split_into_phases(int64_t size, int64_t stride, int64_t dilation) {
  const int64_t common = std::gcd(stride, dilation);
  PhasedAxis axis{.tap_step = stride / common, .dilation = dilation / common};
  std::vector<Phases> reached;
  for (int64_t tap = 0; tap < std::min(size, axis.tap_step); tap += reached.back().count) {
    const int64_t longer = size % stride;
    const int64_t alike = (tap < longer ? longer : stride) - tap;
    reached.push_back({.first = tap * dilation % stride,
                       .count = dilation == 1 ? alike : 1,
                       .taps = ceil_div(size - tap, axis.tap_step),
                       .first_tap = tap,
                       .offset = tap * dilation / stride});
  }
  std::ranges::sort(reached, {}, &Phases::first);
  int64_t next = 0;
  for (const Phases& some : reached) {
    if (some.first > next) axis.phases.push_back({.first = next, .count = some.first - next});
    axis.phases.push_back(some);
    next = some.first + some.count;
  }
  if (next < stride) axis.phases.push_back({.first = next, .count = stride - next});
  return axis;
}

/// Chooses the blocks that cover the results in [begin, end), with no negative padding in any Conv.
void cover(PhasedAxis& axis, int64_t stride, const Dim& pixels, const Dim& begin, const Dim& end) {
  axis.first_block = floor_div(begin, stride);
  Dim overhang = ceil_div(end - pixels * stride, stride);
  for (const Phases& some : axis.phases) {
    if (some.taps == 0) continue;
    axis.first_block = min(axis.first_block, axis.reach(some));
    overhang = max(overhang, some.offset);
  }
  axis.end_block = pixels + overhang;
}

/// The uncropped result of a transposed convolution, channels last.
class PhaseConvolutions {
 public:
  PhaseConvolutions(const Window& window, std::vector<PhasedAxis> axes, int64_t groups, Value x,
                    Value filter, Value bias)
      : window_(window),
        axes_(std::move(axes)),
        groups_(groups),
        group_channels_(filter.dim(1)),
        x_(x),
        taps_(taps_outermost(filter)),
        bias_(bias) {}

  Value result() {
    Dims shape = {x_.dim(0)};
    for (int axis = 0; axis < rank(); ++axis) shape.push_back(blocks(axis) * window_.strides[axis]);
    shape.push_back(group_channels_ * groups_);
    return reshape(remaining_phases(), shape);
  }

 private:
  int rank() const { return window_.rank(); }
  Dim blocks(int axis) const { return axes_[axis].end_block - axes_[axis].first_block; }

  /// [(tap of a phase, first tap)..., group, output, input]. A filter that is being trained is
  /// rearranged on every run, so the taps are selected while they are the outermost axes, and move
  /// in long runs.
  Value taps_outermost(Value filter) const {
    const Dim inputs = floor_div(filter.dim(0), groups_);
    filter = reshape(filter, {groups_, inputs, group_channels_, product(window_.size)});
    Dims shape = to_dims(window_.size);
    shape.push_back(group_channels_ * inputs * groups_);
    filter = reshape(transpose(filter, {3, 0, 2, 1}), shape);

    Dims split;
    Dims unused(rank() + 1, 0);
    for (int axis = 0; axis < rank(); ++axis) {
      const int64_t step = std::min(axes_[axis].tap_step, window_.size[axis]);
      split.insert(split.end(), {ceil_div(window_.size[axis], step), step});
      unused[axis] = round_up(window_.size[axis], step) - window_.size[axis];
    }
    split.insert(split.end(), {groups_, group_channels_, inputs});
    return reshape(pad(filter, Dims(rank() + 1, 0), unused), split);
  }

  /// [batch, (blocks, phases)..., channels], with all the phases of the axes that have none chosen.
  Value remaining_phases() {
    const int axis = std::ssize(chosen_);
    if (axis > 0 && chosen_.back().taps == 0) return unreached();
    if (axis == rank()) return interleave(convolve());
    Values parts;
    for (const Phases& some : axes_[axis].phases) {
      chosen_.push_back(some);
      parts.push_back(remaining_phases());
      chosen_.pop_back();
    }
    return concat(parts, 2 + 2 * axis);
  }

  Dims chosen_shape() const {
    Dims shape = {x_.dim(0)};
    for (int axis = 0; axis < rank(); ++axis) {
      const int64_t count =
          axis < std::ssize(chosen_) ? chosen_[axis].count : window_.strides[axis];
      shape.insert(shape.end(), {blocks(axis), count});
    }
    shape.push_back(group_channels_ * groups_);
    return shape;
  }

  Value unreached() const { return expand(bias_ ? bias_ : scalar_like(x_, 0), chosen_shape()); }

  /// The chosen phases, as output channels ordered (group, phases..., channel).
  Value convolve() const {
    Conv op{.window = window_, .groups = groups_};
    Value filter = taps_;
    Ints order = {2 * rank()};
    int64_t phases = 1;
    for (int i = 0; i < rank(); ++i) {
      const PhasedAxis& axis = axes_[i];
      const Phases& some = chosen_[i];
      filter = slice(filter, 2 * i + 1, some.first_tap, some.count);
      filter = slice(filter, 2 * i, some.taps - 1, some.taps, -1);
      order.push_back(2 * i + 1);
      phases = checked_mul(phases, some.count);
      op.window.size[i] = some.taps;
      op.window.strides[i] = 1;
      op.window.dilations[i] = axis.dilation;
      op.window.pads_before[i] = axis.reach(some) - axis.first_block;
      op.window.pads_after[i] = axis.end_block - x_.dim(2 + i) - some.offset;
    }
    order.insert(order.end(), {2 * rank() + 1, 2 * rank() + 2});
    for (int i = 0; i < rank(); ++i) order.push_back(2 * i);
    filter = flatten(transpose(filter, order), 0, rank() + 2);

    Value bias = bias_;
    if (bias) {
      bias = reshape(bias, {groups_, 1, group_channels_});
      bias = flatten(expand(bias, {groups_, phases, group_channels_}), 0, 3);
    }
    // The tuned convolutions run channels-last, so this transpose cancels against theirs.
    return to_channels_last(conv(op, x_, filter, bias));
  }

  Value interleave(Value phases) const {
    Dims split(phases.shape().begin(), phases.shape().end() - 1);
    Ints order = {0};
    // Without an axis for a single group, one spatial axis needs no transpose at all.
    if (groups_ > 1) split.push_back(groups_);
    for (int axis = 0; axis < rank(); ++axis) {
      order.insert(order.end(), {1 + axis, std::ssize(split)});
      split.push_back(chosen_[axis].count);
    }
    if (groups_ > 1) order.push_back(1 + rank());
    order.push_back(std::ssize(split));
    split.push_back(group_channels_);
    return reshape(transpose(reshape(phases, split), order), chosen_shape());
  }

  Window window_;
  std::vector<PhasedAxis> axes_;
  int64_t groups_;
  Dim group_channels_;
  Value x_;
  Value taps_;
  Value bias_;
  /// The phases of the first axes that are being computed.
  std::vector<Phases> chosen_;
};

}  // namespace

Value transposed_conv(const Window& window, int64_t groups, Value x, Value filter, Value bias) {
  std::vector<PhasedAxis> axes;
  Dims starts;
  Dims sizes;
  for (int i = 0; i < window.rank(); ++i) {
    const int64_t stride = window.strides[i];
    const Dim pixels = x.dim(2 + i);
    const int64_t last_tap = checked_mul(window.size[i] - 1, window.dilations[i]);
    const Dim begin = window.pads_before[i];
    const Dim end = (pixels - 1) * stride + last_tap + 1 - window.pads_after[i];
    x.graph().require(Relation::kAtMost, begin, end, "the start and the end of the cropped result");

    PhasedAxis& axis =
        axes.emplace_back(split_into_phases(window.size[i], stride, window.dilations[i]));
    cover(axis, stride, pixels, begin, end);
    starts.push_back(begin - axis.first_block * stride);
    sizes.push_back(end - begin);
  }
  Value y = PhaseConvolutions(window, std::move(axes), groups, x, filter, bias).result();
  for (int i = 0; i < window.rank(); ++i) y = slice(y, 1 + i, starts[i], sizes[i]);
  return to_channels_first(y);
}

}  // namespace kiln
