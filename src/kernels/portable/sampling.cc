#include "common/op_defs/sampling.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/portable/interpolation.h"
#include "kernels/portable/numeric.h"
#include "kernels/portable/sampling_taps.h"

namespace kiln::portable {
namespace {

/// The pixel that an index reads, or a negative number for a zero.
int64_t resolve_border(SamplePoints::Border border, int64_t index, int64_t length) {
  using Border = SamplePoints::Border;
  if (index >= 0 && index < length) return index;
  if (border == Border::kZeros || length == 0) return -1;
  if (border == Border::kClamp || length == 1) return index < 0 ? 0 : length - 1;
  const bool at_edge = border == Border::kMirrorAtEdge;
  const int64_t period = at_edge ? 2 * length : 2 * (length - 1);
  const int64_t phase = index - floor_div(index, period) * period;
  return phase < length ? phase : period - phase - (at_edge ? 1 : 0);
}

AxisTaps axis_taps(const SamplePoints& op, double coordinate, int64_t length) {
  constexpr double kCubicCoefficient = -0.75;
  const double x = bounded(coordinate);
  AxisTaps taps;
  const auto add = [&](int64_t index, double weight) {
    const int64_t pixel = resolve_border(op.border, index, length);
    if (pixel >= 0 && weight != 0) taps.add(pixel, weight);
  };
  if (op.interpolation == Interpolation::kNearest) {
    add(std::llrint(x), 1.0);
    return taps;
  }
  const int64_t below = std::floor(x);
  const int radius = filter_radius(op.interpolation);
  for (int64_t index = below + 1 - radius; index <= below + radius; ++index) {
    add(index, filter_weight(op.interpolation, index - x, kCubicCoefficient));
  }
  return taps;
}

/// Replaces each of `count` taps by its products with those of one more axis.
int64_t add_axis(Tap* taps, int64_t count, const AxisTaps& axis, int64_t length) {
  for (int64_t i = count; i-- > 0;) {
    const Tap outer = taps[i];
    Tap* target = taps + i * axis.size();
    for (const Tap& inner : axis) {
      *target++ = {outer.index * length + inner.index, outer.weight * inner.weight};
    }
  }
  return count * axis.size();
}

template <class T>
void sample_points(const SamplePoints& op, KernelCall& call) {
  const TensorView images = call.input(0);
  const IntsView spatial = images.shape.subspan(2);
  const int rank = std::ssize(spatial);
  const int64_t channels = images.dim(1);
  const int64_t pixels = product(spatial);
  const int64_t points = call.input(1).dim(1);
  const T* x = read_as<T>(images, call);
  const T* point = read_as<T>(call.input(1), call);
  const WriteAs<T> y(call.output(0), call);
  Tap* taps = call.workspace().scratch<Tap>(max_point_taps(rank));

  for (int64_t image = 0; image < images.dim(0); ++image) {
    for (int64_t p = 0; p < points; ++p, point += rank) {
      const std::span<const Tap> found = point_taps(op, point, spatial, taps);
      for (int64_t plane = image * channels; plane < (image + 1) * channels; ++plane) {
        double sum = 0;
        for (const Tap& tap : found) {
          sum += tap.weight * x[plane * pixels + tap.index];
        }
        y[plane * points + p] = sum;
      }
    }
  }
}

void run_sample_points(const SamplePoints& op, KernelCall& call) {
  with_float_type(call.input(0).dtype, [&]<class T>() { sample_points<T>(op, call); });
}

/// Pools the bins of one box, for all the channels of an image at once.
template <class T>
struct BoxPooler {
  const T* image;
  int64_t height;
  int64_t width;
  BoxSide<T> rows;
  BoxSide<T> columns;
  std::span<double> results;

  void take(bool is_max, int64_t row, int64_t column, double weight) const {
    const T* pixel = image + row * width + column;
    for (size_t c = 0; c < results.size(); ++c) {
      const double value = weight * pixel[c * height * width];
      results[c] = is_max ? std::max(results[c], value) : results[c] + value;
    }
  }

  void reset(bool is_max) const {
    std::fill(results.begin(), results.end(),
              is_max ? -std::numeric_limits<double>::infinity() : 0);
  }

  void pool_pixels(int64_t y, int64_t x) const {
    reset(rows.first_pixel(y) < rows.end_pixel(y) && columns.first_pixel(x) < columns.end_pixel(x));
    for (int64_t row = rows.first_pixel(y); row < rows.end_pixel(y); ++row) {
      for (int64_t column = columns.first_pixel(x); column < columns.end_pixel(x); ++column) {
        take(true, row, column, 1);
      }
    }
  }

  void pool_samples(bool is_max, int64_t y, int64_t x) const {
    const int64_t count = rows.samples() * columns.samples();
    int64_t inside = 0;
    reset(is_max);
    for (int64_t i = 0; i < rows.samples(); ++i) {
      const AxisTaps row_taps = rows.sample(y, i);
      for (int64_t j = 0; j < columns.samples() && row_taps.size() > 0; ++j) {
        const AxisTaps column_taps = columns.sample(x, j);
        inside += column_taps.size() > 0 ? 1 : 0;
        for (const Tap& row : row_taps) {
          for (const Tap& column : column_taps) {
            take(is_max, row.index, column.index, row.weight * column.weight);
          }
        }
      }
    }
    // A sample outside the image counts as zero.
    for (double& result : results) {
      if (!is_max) result /= std::max<int64_t>(count, 1);
      if (is_max && (inside < count || count == 0)) result = std::max(result, 0.0);
    }
  }
};

template <class T>
void pool_boxes(const RoiPool& op, KernelCall& call) {
  const TensorView images = call.input(0);
  const int64_t channels = images.dim(1);
  const int64_t height = images.dim(2);
  const int64_t width = images.dim(3);
  const T* x = read_as<T>(images, call);
  const T* box = read_as<T>(call.input(1), call);
  const TensorView indices = call.input(2);
  const WriteAs<T> y(call.output(0), call);
  const std::span results(call.workspace().scratch<double>(channels), channels);
  const int64_t bins = op.height * op.width;

  for (int64_t i = 0; i < indices.size; ++i, box += 4) {
    const int64_t image = image_of_box(indices, i, images.dim(0));
    const BoxPooler<T> pooler{x + image * channels * height * width,
                              height,
                              width,
                              {op, box[1], box[3], op.height, height},
                              {op, box[0], box[2], op.width, width},
                              results};
    for (int64_t bin = 0; bin < bins; ++bin) {
      if (op.fn == RoiPool::Fn::kPixelMax) {
        pooler.pool_pixels(bin / op.width, bin % op.width);
      } else {
        pooler.pool_samples(op.fn == RoiPool::Fn::kSampledMax, bin / op.width, bin % op.width);
      }
      for (int64_t c = 0; c < channels; ++c) y[(i * channels + c) * bins + bin] = results[c];
    }
  }
}

void run_roi_pool(const RoiPool& op, KernelCall& call) {
  with_float_type(call.input(0).dtype, [&]<class T>() { pool_boxes<T>(op, call); });
}

}  // namespace

template <class T>
std::span<const Tap> point_taps(const SamplePoints& op, const T* point, IntsView size, Tap* taps) {
  taps[0] = {0, 1};
  int64_t count = 1;
  for (size_t axis = 0; axis < size.size(); ++axis) {
    count =
        add_axis(taps, count, axis_taps(op, point[size.size() - 1 - axis], size[axis]), size[axis]);
  }
  return {taps, taps + count};
}

template std::span<const Tap> point_taps(const SamplePoints&, const float*, IntsView, Tap*);

int64_t image_of_box(const TensorView& indices, int64_t box, int64_t images) {
  const int64_t image = indices.as<int64_t>()[box];
  if (image < 0 || image >= images)
    fail("box {} names image {}, but there are {}", box, image, images);
  return image;
}

struct SamplingKernels {
  static constexpr std::array kEntries = {kernel<SamplePoints, run_sample_points>(),
                                          kernel<RoiPool, run_roi_pool>()};
};

KernelList sampling_kernels() { return list_of<SamplingKernels>(); }

}  // namespace kiln::portable
