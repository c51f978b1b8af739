#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "common/base/tensor_view.h"
#include "common/op_defs/sampling.h"

// Which pixels the sampling ops read, and with what weights. Their portable and tuned kernels share
// it.

namespace kiln::portable {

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
inline double bounded(double x) {
  return x > -kMaxSize ? std::min<double>(x, kMaxSize) : -kMaxSize;
}

inline int64_t max_point_taps(int64_t rank) { return int64_t{1} << 2 * rank; }

/// The taps of one point in an image of this size, whose pixels are counted in row-major order.
/// They are written to `taps`, which has room for `max_point_taps`.
template <class T>
std::span<const Tap> point_taps(const SamplePoints& op, const T* point, IntsView size, Tap* taps);

/// Throws unless the box's image is one of so many.
int64_t image_of_box(const TensorView& indices, int64_t box, int64_t images);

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

}  // namespace kiln::portable
