#pragma once

#include <array>
#include <cstdint>

#include "kernels/cpu/conv/conv.h"
#include "kernels/cpu/gemm/block_grid.h"

// Cuts a batch of volumes into boxes, for kernels that first copy or transform the input under
// each.

namespace kiln::cpu {

/// A range along each of the axes batch, depth, height and width.
struct ImageBox {
  static constexpr int kAxes = 4;
  using Sizes = std::array<int64_t, kAxes>;

  std::array<IndexRange, kAxes> ranges;

  IndexRange& operator[](int axis) { return ranges[axis]; }
  const IndexRange& operator[](int axis) const { return ranges[axis]; }
  int64_t volume() const {
    return ranges[0].size() * ranges[1].size() * ranges[2].size() * ranges[3].size();
  }

  /// Where a point lies when the box's points are counted in row-major order.
  int64_t index_of(const Sizes& point) const {
    int64_t index = 0;
    for (int axis = 0; axis < kAxes; ++axis) {
      index = index * ranges[axis].size() + point[axis] - ranges[axis].begin;
    }
    return index;
  }

  /// Calls `visit(point)` in row-major order.
  template <class Visit>
  void for_each(const Visit& visit) const {
    for (int64_t n = ranges[0].begin; n < ranges[0].end; ++n) {
      for (int64_t z = ranges[1].begin; z < ranges[1].end; ++z) {
        for (int64_t y = ranges[2].begin; y < ranges[2].end; ++y) {
          for (int64_t x = ranges[3].begin; x < ranges[3].end; ++x) visit(Sizes{n, z, y, x});
        }
      }
    }
  }

  static ImageBox whole(const Sizes& sizes) {
    return {{{{0, sizes[0]}, {0, sizes[1]}, {0, sizes[2]}, {0, sizes[3]}}}};
  }
};

inline ImageBox::Sizes with_batch(int64_t batch, Extent size) {
  return {batch, size.depth, size.height, size.width};
}

/// How a convolution's windows move along one axis of an `ImageBox`.
struct WindowAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t padding = 0;

  /// The place in the input of one tap of one window. It may lie in the padding.
  int64_t place(int64_t window, int64_t tap) const {
    return window * stride - padding + tap * dilation;
  }
  bool holds(int64_t place) const { return place >= 0 && place < input; }

  /// The part of the input that some windows cover.
  IndexRange under(IndexRange windows) const {
    return {std::clamp<int64_t>(place(windows.begin, 0), 0, input),
            std::clamp<int64_t>(place(windows.end - 1, taps - 1) + 1, 0, input)};
  }
  /// The most that `under` gives for so many.
  int64_t span(int64_t windows) const {
    return std::min(input, (windows - 1) * stride + (taps - 1) * dilation + 1);
  }
  /// About how many windows' worth of input two adjacent ranges share.
  int64_t halo() const { return (taps - 1) * dilation / stride; }
};

using WindowAxes = std::array<WindowAxis, ImageBox::kAxes>;

WindowAxes window_axes(const ConvParams& conv);

class BoxGrid {
 public:
  /// Cuts the output into at least `wanted` boxes if it can, with little overlap between their
  /// inputs, and in a number that `workers` can share fairly. Widths are multiples of `grain`.
  BoxGrid(const WindowAxes& axes, int64_t wanted, int64_t workers, int64_t grain = 1);

  int64_t count() const;
  ImageBox box(int64_t index) const;
  /// No box is longer along this axis.
  int64_t largest(int axis) const { return std::min(splits_[axis].largest(), splits_[axis].size); }

 private:
  std::array<AxisSplit, ImageBox::kAxes> splits_;
};

}  // namespace kiln::cpu
