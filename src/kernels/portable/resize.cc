#include "common/op_defs/resize.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "kernels/portable/interpolation.h"
#include "kernels/portable/numeric.h"
#include "kernels/portable/resample_taps.h"
#include "kernels/portable/weighted_sum.h"

namespace kiln::portable {
namespace {

using Mapping = Resample::Mapping;
using Rounding = Resample::Rounding;

/// Where each result lies along the operand's axis.
class AxisMap {
 public:
  AxisMap(const Resample& op, const ResampledAxis& axis)
      : op_(op),
        length_(axis.length),
        size_(axis.size),
        has_scale_(axis.scale.has_value()),
        scale_(axis.scale.value_or(static_cast<double>(size_) / length_)),
        exact_size_(has_scale_ ? scale_ * length_ : size_),
        crop_start_(axis.crop_start),
        crop_end_(axis.crop_end) {
    if (length_ == 0) fail("an empty axis cannot be resized to {} elements", size_);
    // Any rounding passes this, and it keeps the coordinates and the filter's width in bounds.
    if (!(exact_size_ > size_ / 4.0 && exact_size_ < size_ * 4.0)) {
      fail("a scale of {} does not resize {} elements to {}", scale_, length_, size_);
    }
  }

  int64_t length() const { return length_; }
  int64_t size() const { return size_; }
  double scale() const { return scale_; }

  double coordinate(int64_t i) const {
    if (scale_ == 1 && op_.mapping != Mapping::kCrop) return i;
    const double last = length_ - 1;
    switch (op_.mapping) {
      case Mapping::kHalfPixel: return unscaled(i + 0.5) - 0.5;
      case Mapping::kHalfPixelSymmetric:
        return length_ * (1 - size_ / exact_size_) / 2 + unscaled(i + 0.5) - 0.5;
      case Mapping::kPytorchHalfPixel: return size_ > 1 ? unscaled(i + 0.5) - 0.5 : 0;
      case Mapping::kTfHalfPixel: return unscaled(i + 0.5);
      case Mapping::kAlignCorners: return size_ > 1 ? i * last / (size_ - 1) : 0;
      case Mapping::kAsymmetric: return unscaled(i);
      case Mapping::kCrop: break;
    }
    const double fraction = size_ > 1 ? i / (exact_size_ - 1) : 0.5;
    return std::lerp(crop_start_ * last, crop_end_ * last, fraction);
  }

  bool is_outside(double coordinate) const {
    return op_.mapping == Mapping::kCrop && !(coordinate >= 0 && coordinate <= length_ - 1);
  }

  int64_t clamped(double index) const { return std::clamp<double>(index, 0, length_ - 1); }

  int64_t nearest(int64_t i) const {
    const double x = coordinate(i);
    if (is_outside(x)) return kOutside;
    switch (op_.rounding) {
      case Rounding::kHalfDown: return clamped(std::ceil(x - 0.5));
      case Rounding::kHalfUp: return clamped(std::floor(x + 0.5));
      case Rounding::kDown: return clamped(std::floor(x));
      case Rounding::kUp: return clamped(std::ceil(x));
      case Rounding::kByScale: break;
    }
    return clamped(scale_ < 1 ? std::ceil(x) : std::floor(x));
  }

 private:
  double unscaled(double position) const {
    if (!has_scale_) return position * length_ / size_;
    // Models give scales as float32. The nearest element to 3 / 0.6 must not hang on the digits
    // that 0.6 lacks.
    const double quotient = position / scale_;
    const bool is_rounded = op_.interpolation == Interpolation::kNearest && quotient < 1 << 22;
    return is_rounded ? static_cast<float>(quotient) : quotient;
  }

  const Resample& op_;
  int64_t length_;
  int64_t size_;
  bool has_scale_;
  double scale_;
  double exact_size_;  ///< Before it was rounded to `size_`.
  double crop_start_;
  double crop_end_;
};

/// `fixed_bytes`, unless it is zero, is `bytes` as a constant, which turns a copy into one move.
template <size_t fixed_bytes>
void copy_rows(IntsView sources, const std::byte* rows, const std::byte* fill, size_t bytes,
               std::byte* target) {
  for (const int64_t source : sources) {
    std::memcpy(target, source == kOutside ? fill : rows + source * bytes,
                fixed_bytes ? fixed_bytes : bytes);
    target += bytes;
  }
}

void take_nearest(const Resample& op, const AxisMap& map, KernelCall& call) {
  const TensorView x = call.input(0);
  const int64_t inner = x.size_between(op.axis + 1, x.rank());
  const size_t bytes = inner * element_size(x.dtype);
  int64_t* sources = call.workspace().scratch<int64_t>(map.size());
  for (int64_t i = 0; i < map.size(); ++i) sources[i] = map.nearest(i);

  std::byte* fill = nullptr;
  if (op.mapping == Mapping::kCrop) {
    float* values = call.workspace().scratch<float>(inner);
    std::fill_n(values, inner, op.fill);
    fill = call.workspace().scratch<std::byte>(bytes);
    convert_elements(DType::kFloat32, values, x.dtype, fill, inner);
  }

  const auto copy = bytes == 4 ? copy_rows<4> : bytes == 1 ? copy_rows<1> : copy_rows<0>;
  std::byte* y = call.output(0).as<std::byte>();
  for (int64_t outer = 0, count = x.size_between(0, op.axis); outer < count; ++outer) {
    copy(IntsView(sources, map.size()), x.as<std::byte>() + outer * map.length() * bytes, fill,
         bytes, y + outer * map.size() * bytes);
  }
}

template <class T>
std::span<const Taps<T>> compute_taps(const Resample& op, const AxisMap& map,
                                      Workspace& workspace) {
  const double stretch = op.antialias ? std::max(1.0, 1 / map.scale()) : 1;
  const double radius = filter_radius(op.interpolation) * stretch;
  const int64_t capacity = static_cast<int64_t>(2 * radius) + 2;
  Taps<T>* all = workspace.scratch<Taps<T>>(map.size());
  T* weights = workspace.scratch<T>(checked_mul(map.size(), capacity));
  const auto weight_at = [&](double distance) {
    return filter_weight(op.interpolation, distance / stretch, op.cubic_coefficient);
  };

  for (int64_t i = 0; i < map.size(); ++i, weights += capacity) {
    all[i] = {};
    const double x = map.coordinate(i);
    if (map.is_outside(x)) continue;
    double low = std::floor(x - radius) + 1;
    double high = std::ceil(x + radius) - 1;
    // Taps of no weight must not spread an infinity or a NaN.
    while (low < high && weight_at(low - x) == 0) ++low;
    while (low < high && weight_at(high - x) == 0) --high;

    const int64_t first = map.clamped(low);
    const int64_t count = map.clamped(high) - first + 1;
    std::fill_n(weights, count, T{0});
    double total = 0;
    for (int64_t step = 0; step <= high - low; ++step) {
      const double tap = low + step;
      if (op.exclude_outside && tap != map.clamped(tap)) continue;
      const double weight = weight_at(tap - x);
      weights[map.clamped(tap) - first] += weight;
      total += weight;
    }
    for (int64_t k = 0; k < count; ++k) weights[k] /= total;
    all[i] = {first, count, weights};
  }
  return {all, static_cast<size_t>(map.size())};
}

template <class T>
void interpolate(const Resample& op, const AxisMap& map, KernelCall& call) {
  const TensorView input = call.input(0);
  const int64_t inner = input.size_between(op.axis + 1, input.rank());
  const std::span<const Taps<T>> all_taps = compute_taps<T>(op, map, call.workspace());
  const T* x = read_as<T>(input, call);
  const WriteAs<T> output(call.output(0), call);
  T* y = output.data();
  for (const T* end = x + input.size; x != end; x += map.length() * inner) {
    for (const Taps<T>& taps : all_taps) {
      if (taps.first == kOutside) {
        std::fill_n(y, inner, op.fill);
      } else if (inner == 1) {
        weighted_sum_block<1>(taps.weights, taps.count, x + taps.first, 1, y);
      } else {
        weighted_sum(taps.weights, taps.count, x + taps.first * inner, inner, inner, y);
      }
      y += inner;
    }
  }
}

void run_resample(const Resample& op, KernelCall& call) {
  const AxisMap map(op, resampled_axis(op, call));
  if (op.interpolation == Interpolation::kNearest) return take_nearest(op, map, call);
  with_float_type(call.input(0).dtype, [&]<class T>() { interpolate<T>(op, map, call); });
}

}  // namespace

ResampledAxis resampled_axis(const Resample& op, const KernelCall& call) {
  ResampledAxis axis{call.input(0).dim(op.axis), call.output(0).dim(op.axis)};
  if (call.has_input(1)) axis.scale = *call.input(1).as<double>();
  if (op.mapping == Mapping::kCrop) {
    axis.crop_start = *call.input(2).as<double>();
    axis.crop_end = *call.input(3).as<double>();
  }
  return axis;
}

std::span<const Taps<float>> resample_taps(const Resample& op, const ResampledAxis& axis,
                                           Workspace& workspace) {
  const AxisMap map(op, axis);
  if (op.interpolation != Interpolation::kNearest) return compute_taps<float>(op, map, workspace);
  static constexpr float kWhole = 1;
  auto* all = workspace.scratch<Taps<float>>(map.size());
  for (int64_t i = 0; i < map.size(); ++i) all[i] = {map.nearest(i), 1, &kWhole};
  return {all, all + map.size()};
}

struct ResizeKernels {
  static constexpr std::array kEntries = {kernel<Resample, run_resample>()};
};

KernelList resize_kernels() { return list_of<ResizeKernels>(); }

}  // namespace kiln::portable
