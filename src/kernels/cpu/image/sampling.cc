#include "kernels/cpu/image/sampling.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "kernels/cpu/simd/axis_view.h"
#include "kernels/cpu/simd/simd.h"
#include "kernels/portable/sampling_taps.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/image/sampling.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

using portable::Tap;

/// The weighted sum of the pixels that each of `rows` makes with each of `columns`.
HWY_INLINE void blend_pixels(const float* image, int64_t width, int64_t channels,
                             std::span<const Tap> rows, std::span<const Tap> columns, float* y) {
  const auto blend = [&]<int kVectors>(int64_t first, auto part) KILN_SIMD_LAMBDA {
    Floats sums[kVectors];
    for (Floats& sum : sums) sum = zeros();
    for (const Tap& row : rows) {
      for (const Tap& column : columns) {
        const float* pixel = image + (row.index * width + column.index) * channels + first;
        const Floats weight = splat(static_cast<float>(row.weight * column.weight));
        for (int i = 0; i < kVectors; ++i)
          sums[i] = hn::MulAdd(weight, part.load(pixel + i * kLanes), sums[i]);
      }
    }
    for (int i = 0; i < kVectors; ++i) part.store(sums[i], y + first + i * kLanes);
  };
  int64_t done = 0;
  for (; done + 8 * kLanes <= channels; done += 8 * kLanes)
    blend.template operator()<8>(done, WholeVector());
  for (; done + 2 * kLanes <= channels; done += 2 * kLanes)
    blend.template operator()<2>(done, WholeVector());
  for_each_vector(channels - done, [&](int64_t i, auto part) KILN_SIMD_LAMBDA {
    blend.template operator()<1>(done + i, part);
  });
}

/// The usual point: bilinear, and strictly between four pixels. Returns false for any other.
HWY_INLINE bool blend_interior(const float* image, IntsView size, int64_t channels,
                               const float* point, float* y) {
  const float left = std::floor(point[0]), top = std::floor(point[1]);
  const float across = point[0] - left, down = point[1] - top;
  if (!(left >= 0 && top >= 0 && across > 0 && down > 0)) return false;
  const auto column = static_cast<int64_t>(left), row = static_cast<int64_t>(top);
  if (column + 1 >= size[1] || row + 1 >= size[0]) return false;
  const float* above = image + (row * size[1] + column) * channels;
  const float* below = above + size[1] * channels;
  const Floats weights[] = {splat((1 - down) * (1 - across)), splat((1 - down) * across),
                            splat(down * (1 - across)), splat(down * across)};
  for_each_vector(channels, [&](int64_t i, auto part) KILN_SIMD_LAMBDA {
    Floats sum = hn::Mul(weights[0], part.load(above + i));
    sum = hn::MulAdd(weights[1], part.load(above + channels + i), sum);
    sum = hn::MulAdd(weights[2], part.load(below + i), sum);
    part.store(hn::MulAdd(weights[3], part.load(below + channels + i), sum), y + i);
  });
  return true;
}

void sample_range(const SamplePoints& op, const TensorView& images, const TensorView& points,
                  int64_t begin, int64_t end, Tap* taps, float* y) {
  const IntsView size = images.shape.subspan(1, images.rank() - 2);
  const int64_t channels = images.dim(-1), count = points.dim(1),
                image_size = product(size) * channels;
  const bool is_bilinear = size.size() == 2 && op.interpolation == Interpolation::kLinear;
  constexpr Tap kOnlyRow = {0, 1};
  for (int64_t image = begin / count, i = begin; i < end; ++i) {
    if (i == (image + 1) * count) ++image;
    const float* pixels = images.as<float>() + image * image_size;
    const float* point = points.as<float>() + i * size.size();
    if (is_bilinear && blend_interior(pixels, size, channels, point, y + i * channels)) continue;
    blend_pixels(pixels, 0, channels, {&kOnlyRow, 1}, portable::point_taps(op, point, size, taps),
                 y + i * channels);
  }
}

/// The pixels that one bin's samples read along a side, each once, and their mean weights.
std::span<const Tap> bin_taps(const portable::BoxSide<float>& side, int64_t bin, Tap* taps) {
  Tap* end = taps;
  for (int64_t i = 0; i < side.samples(); ++i) {
    for (const Tap& tap : side.sample(bin, i)) {
      // Samples move one way, so only the last three taps can be the same pixel.
      Tap* same =
          std::ranges::find(end - std::min<int64_t>(end - taps, 3), end, tap.index, &Tap::index);
      if (same == end) *end++ = {tap.index, 0};
      same->weight += tap.weight / side.samples();
    }
  }
  return {taps, end};
}

void average_box(const RoiPool& op, const TensorView& images, const float* image, const float* box,
                 Tap* taps, float* y) {
  const int64_t height = images.dim(1), width = images.dim(2), channels = images.dim(3);
  const portable::BoxSide<float> down(op, box[1], box[3], op.height, height);
  const portable::BoxSide<float> across(op, box[0], box[2], op.width, width);
  for (int64_t i = 0; i < op.height; ++i) {
    const std::span<const Tap> rows = bin_taps(down, i, taps);
    for (int64_t j = 0; j < op.width; ++j, y += channels) {
      blend_pixels(image, width, channels, rows, bin_taps(across, j, taps + rows.size()), y);
    }
  }
}

}  // namespace
}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

void sample_points(const SamplePoints& op, const TensorView& images, const TensorView& points,
                   float* y, Workspace& workspace) {
  constexpr int64_t kGrain = 256;
  const auto taps =
      workspace.scratch_per_worker<portable::Tap>(portable::max_point_taps(points.dim(2)));
  workspace.parallel_ranges(
      points.dim(0) * points.dim(1), kGrain, [&](int64_t begin, int64_t end, int worker) {
        KILN_DISPATCH(sample_range)(op, images, points, begin, end, taps[worker], y);
      });
}

void average_boxes(const RoiPool& op, const TensorView& images, const float* boxes,
                   const TensorView& indices, float* y, Workspace& workspace) {
  const int64_t image_size = images.size_between(1, 4);
  const int64_t result_size = op.height * op.width * images.dim(3);
  // Along each side, a bin reads no pixel twice.
  const auto taps = workspace.scratch_per_worker<portable::Tap>(images.dim(1) + images.dim(2));
  workspace.parallel_for(indices.size, [&](int64_t i, int worker) {
    const int64_t image = portable::image_of_box(indices, i, images.dim(0));
    KILN_DISPATCH(average_box)(op, images, images.as<float>() + image * image_size, boxes + 4 * i,
                               taps[worker], y + i * result_size);
  });
}

}  // namespace kiln::cpu
#endif
