#include "common/op_defs/sampling.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/portable/interpolation.h"
#include "kernels/portable/numeric.h"

namespace kiln::portable {
namespace {

struct Tap {
  int64_t index;
  double weight;
};

/// The taps of one sample along one axis.
class AxisTaps {
 public:
  void add(int64_t index, double weight) { taps_[count_++] = {index, weight}; }
  int size() const { return count_; }
  const Tap* begin() const { return taps_; }
  const Tap* end() const { return taps_ + count_; }

 private:
  Tap taps_[4];
  int count_ = 0;
};

/// Brings any coordinate, NaN included, to where it can become an integer.
double bounded(double x) { return x > -kMaxSize ? std::min<double>(x, kMaxSize) : -kMaxSize; }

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

AxisTaps point_taps(const SamplePoints& op, double coordinate, int64_t length) {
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
  Tap* taps = call.workspace().scratch<Tap>(int64_t{1} << 2 * rank);

  for (int64_t image = 0; image < images.dim(0); ++image) {
    for (int64_t p = 0; p < points; ++p, point += rank) {
      taps[0] = {0, 1};
      int64_t count = 1;
      for (int axis = 0; axis < rank; ++axis) {
        const AxisTaps along = point_taps(op, point[rank - 1 - axis], spatial[axis]);
        count = add_axis(taps, count, along, spatial[axis]);
      }
      for (int64_t plane = image * channels; plane < (image + 1) * channels; ++plane) {
        double sum = 0;
        for (const Tap& tap : std::span(taps, count)) {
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

/// One side of a box, cut into bins. It computes in `T`, as the rounding decides which pixels a
/// bin takes.
template <class T>
class BoxSide {
 public:
  BoxSide(const RoiPool& op, T begin, T end, int64_t bins, int64_t length) : length_(length) {
    const bool whole_pixels = op.fn == RoiPool::Fn::kPixelMax;
    begin_ = whole_pixels ? std::round(begin) : begin;
    T extent = whole_pixels ? std::round(end) - begin_ + 1 : end - begin;
    if (whole_pixels || op.at_least_one_pixel) extent = std::max<T>(extent, 1);
    bin_size_ = extent / bins;
    const double samples = op.samples > 0 ? op.samples : std::ceil(bin_size_);
    if (!(std::abs(samples) <= kMaxSamples)) {
      fail("a box from {} to {} needs more than the limit of {} samples along a bin", begin, end,
           kMaxSamples);
    }
    samples_ = std::max(samples, 0.0);
  }

  int64_t samples() const { return samples_; }

  /// None for a sample that misses the image by more than a pixel.
  AxisTaps sample(int64_t bin, int64_t index) const {
    const T exact = begin_ + bin * bin_size_ + (index + T{0.5}) * bin_size_ / samples_;
    AxisTaps taps;
    if (!(exact >= -1 && exact <= length_) || length_ == 0) return taps;
    const double x = std::clamp<double>(exact, 0, length_ - 1);
    const auto below = static_cast<int64_t>(x);
    taps.add(below, below + 1 - x);
    taps.add(std::min(below + 1, length_ - 1), x - below);
    return taps;
  }

  int64_t first_pixel(int64_t bin) const { return pixel(std::floor(bin * bin_size_)); }
  int64_t end_pixel(int64_t bin) const { return pixel(std::ceil((bin + 1) * bin_size_)); }

 private:
  /// It bounds the time that one absurd box can take.
  static constexpr int64_t kMaxSamples = 1 << 14;

  int64_t pixel(double offset) const {
    return std::clamp<double>(bounded(begin_ + offset), 0, length_);
  }

  int64_t length_;
  T begin_;
  T bin_size_;
  int64_t samples_;
};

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
    const int64_t image = indices.as<int64_t>()[i];
    if (image < 0 || image >= images.dim(0)) {
      fail("box {} names image {}, but there are {}", i, image, images.dim(0));
    }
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

KernelList sampling_kernels() {
  return {kernel<SamplePoints, run_sample_points>(), kernel<RoiPool, run_roi_pool>()};
}

}  // namespace kiln::portable
