#include "common/op_defs/window.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>

#include "common/op_defs/patches.h"
#include "kernels/portable/numeric.h"
#include "kernels/portable/weighted_sum.h"

namespace kiln::portable {
namespace {

/// Where the elements of a batch of images lie, in either layout.
struct Images {
  Images(const TensorView& view, bool channels_last)
      : count(view.dim(0)),
        channels(view.dim(channels_last ? -1 : 1)),
        spatial(view.shape.subspan(channels_last ? 1 : 2, view.rank() - 2)),
        pixels(product(spatial)),
        channel_stride(channels_last ? 1 : pixels),
        pixel_stride(channels_last ? channels : 1) {}

  int64_t offset(int64_t image, int64_t channel, int64_t pixel = 0) const {
    return image * channels * pixels + channel * channel_stride + pixel * pixel_stride;
  }

  int64_t count;
  int64_t channels;
  IntsView spatial;
  int64_t pixels;
  int64_t channel_stride;
  int64_t pixel_stride;
};

/// A window over an image of known sizes. Pixels and taps are numbered in row-major order, and a
/// position is that of a result.
class PlacedWindow {
 public:
  PlacedWindow(const Window& window, IntsView image, const KernelCall& call)
      : window_(window),
        image_(image),
        pads_before_(call.sizes(window.pads_before)),
        pads_after_(call.sizes(window.pads_after)) {}

  /// Calls `visit(tap, pixel)` for the taps that fall inside the image, in order.
  template <class Visit>
  void for_each_tap(const Extents& position, const Visit& visit) const {
    walk(position, 0, 0, 0, visit);
  }

  /// The number of taps that fall inside the image or its padding.
  double padded_tap_count(const Extents& position) const {
    double count = 1;
    for (int axis = 0; axis < window_.rank(); ++axis) {
      count *= taps_below(image_[axis] + pads_after_[axis], position, axis);
    }
    return count;
  }

 private:
  int64_t origin(const Extents& position, int axis) const {
    return position[axis] * window_.strides[axis] - pads_before_[axis];
  }

  int64_t taps_below(int64_t limit, const Extents& position, int axis) const {
    const int64_t room = limit - origin(position, axis);
    return room <= 0 ? 0 : std::min(window_.size[axis], ceil_div(room, window_.dilations[axis]));
  }

  /// Only a convolution uses the tap's number, which is unsigned as a pooling's may wrap around.
  template <class Visit>
  void walk(const Extents& position, int axis, uint64_t tap, int64_t pixel,
            const Visit& visit) const {
    const int64_t first_pixel = pixel * image_[axis] + origin(position, axis);
    const int64_t end = taps_below(image_[axis], position, axis);
    for (int64_t i = taps_below(0, position, axis); i < end; ++i) {
      const uint64_t inner_tap = tap * window_.size[axis] + i;
      const int64_t inner_pixel = first_pixel + i * window_.dilations[axis];
      if (axis + 1 == window_.rank()) {
        visit(inner_tap, inner_pixel);
      } else {
        walk(position, axis + 1, inner_tap, inner_pixel, visit);
      }
    }
  }

  const Window& window_;
  IntsView image_;
  Extents pads_before_;
  Extents pads_after_;
};

/// A convolution works on this many results at once.
constexpr int kWindowTile = kSumBlock;
constexpr int64_t kInPadding = -1;

template <class T>
void convolve(const Conv& op, KernelCall& call) {
  const Images in(call.input(0), op.channels_last);
  const Images out(call.output(0), op.channels_last);
  const PlacedWindow window(op.window, in.spatial, call);
  const T* x = read_as<T>(call.input(0), call);
  const T* filter = read_as<T>(call.input(1), call);
  const WriteAs<T> y(call.output(0), call);

  const int64_t group_inputs = in.channels / op.groups;
  const int64_t group_outputs = out.channels / op.groups;
  const int64_t depth = group_inputs * product(op.window.size);
  const int64_t cells = product(op.window.size) * kWindowTile;
  int64_t* sources = call.workspace().scratch<int64_t>(cells);  // [taps, kWindowTile]
  T* patches = call.workspace().scratch<T>(depth * kWindowTile);

  Extents position(out.spatial.size(), 0);
  for (int64_t first = 0; first < out.pixels; first += kWindowTile) {
    const int64_t count = std::min<int64_t>(kWindowTile, out.pixels - first);
    std::fill_n(sources, cells, kInPadding);
    for (int64_t i = 0; i < count; ++i, advance(position, out.spatial)) {
      window.for_each_tap(position, [&](uint64_t tap, int64_t pixel) {
        sources[tap * kWindowTile + i] = pixel * in.pixel_stride;
      });
    }
    for (int64_t image = 0; image < in.count; ++image) {
      for (int64_t group = 0; group < op.groups; ++group) {
        for (int64_t c = 0; c < group_inputs; ++c) {
          const T* plane = x + in.offset(image, group * group_inputs + c);
          for (int64_t i = 0; i < cells; ++i) {
            patches[c * cells + i] = sources[i] == kInPadding ? T{0} : plane[sources[i]];
          }
        }
        for (int64_t c = group * group_outputs; c < (group + 1) * group_outputs; ++c) {
          T sums[kWindowTile];
          weighted_sum_block<kWindowTile>(filter + c * depth, depth, patches, kWindowTile, sums);
          for (int64_t i = 0; i < count; ++i) y[out.offset(image, c, first + i)] = sums[i];
        }
      }
    }
  }
}

void run_conv(const Conv& op, KernelCall& call) {
  with_arithmetic_type(call.input(0).dtype, [&]<class T>() { convolve<T>(op, call); });
}

/// The first NaN beats everything.
template <class T>
bool beats(T challenger, T best) {
  return challenger > best || (std::isnan(challenger) && !std::isnan(best));
}

template <class T>
T lowest_value(DType dtype) {
  if constexpr (std::is_integral_v<T>) {
    return integer_limits(dtype).min;
  } else {
    return -std::numeric_limits<T>::infinity();
  }
}

template <class T>
T average(T sum, double count) {
  if constexpr (std::is_integral_v<T>) {
    return count == 0 ? 0 : sum / static_cast<T>(std::min<double>(count, kMaxSize));
  } else {
    return sum / static_cast<T>(count);
  }
}

template <class T>
void pool_images(const Pool& op, KernelCall& call) {
  const Images in(call.input(0), op.channels_last);
  const Images out(call.output(0), op.channels_last);
  const PlacedWindow window(op.window, in.spatial, call);
  const T* x = read_as<T>(call.input(0), call);
  const WriteAs<T> y(call.output(0), call);
  const bool is_max = op.fn == Pool::Fn::kMax;
  const T initial = is_max ? lowest_value<T>(call.input(0).dtype) : T{0};
  T* results = call.workspace().scratch<T>(in.channels);

  Extents position(out.spatial.size(), 0);
  for (int64_t image = 0; image < in.count; ++image) {
    for (int64_t target = 0; target < out.pixels; ++target, advance(position, out.spatial)) {
      std::fill_n(results, in.channels, initial);
      double count = 0;
      window.for_each_tap(position, [&](uint64_t, int64_t pixel) {
        const T* source = x + in.offset(image, 0, pixel);
        for (int64_t c = 0; c < in.channels; ++c) {
          const T value = source[c * in.channel_stride];
          if (is_max) {
            results[c] = beats(value, results[c]) ? value : results[c];
          } else {
            results[c] = static_cast<Sum<T>>(results[c]) + static_cast<Sum<T>>(value);
          }
        }
        ++count;
      });
      if (op.fn == Pool::Fn::kAverageWithPadding) count = window.padded_tap_count(position);
      const bool is_average = !is_max && op.fn != Pool::Fn::kSum;
      for (int64_t c = 0; c < in.channels; ++c) {
        y[out.offset(image, c, target)] = is_average ? average(results[c], count) : results[c];
      }
    }
  }
}

void run_pool(const Pool& op, KernelCall& call) {
  with_arithmetic_type(call.input(0).dtype, [&]<class T>() { pool_images<T>(op, call); });
}

int64_t to_column_major(int64_t pixel, IntsView shape) {
  int64_t result = 0;
  for (size_t axis = shape.size(); axis-- > 0; pixel /= shape[axis]) {
    result = result * shape[axis] + pixel % shape[axis];
  }
  return result;
}

void run_max_pool_indices(const MaxPoolIndices& op, KernelCall& call) {
  const Images in(call.input(0), false);
  const Images out(call.output(0), false);
  const PlacedWindow window(op.window, in.spatial, call);
  const double* x = read_as<double>(call.input(0), call);
  int64_t* indices = call.output(0).as<int64_t>();

  Extents position(out.spatial.size(), 0);
  for (int64_t plane = 0; plane < in.count * in.channels; ++plane, x += in.pixels) {
    do {
      int64_t best = kInPadding;
      window.for_each_tap(position, [&](uint64_t, int64_t pixel) {
        if (best == kInPadding || beats(x[pixel], x[best])) best = pixel;
      });
      if (best != kInPadding) {
        best = plane * in.pixels + (op.column_major ? to_column_major(best, in.spatial) : best);
      }
      *indices++ = best;
    } while (advance(position, out.spatial));
  }
}

template <class T>
void add_patches(const AddPatches& op, KernelCall& call) {
  const TensorView patches = call.input(0);
  const Images out(call.output(0), false);
  const PlacedWindow window(op.window, out.spatial, call);
  const IntsView positions = patches.shape.subspan(3);
  const int64_t count = product(positions);
  const T* x = read_as<T>(patches, call);
  const WriteAs<T> y(call.output(0), call);
  std::fill_n(y.data(), call.output(0).size, T{0});

  Extents position(positions.size(), 0);
  for (int64_t plane = 0; plane < out.count * out.channels; ++plane, x += patches.dim(2) * count) {
    T* target = y.data() + plane * out.pixels;
    for (int64_t i = 0; i < count; ++i, advance(position, positions)) {
      window.for_each_tap(position, [&](uint64_t tap, int64_t pixel) {
        target[pixel] = static_cast<Sum<T>>(target[pixel]) + x[tap * count + i];
      });
    }
  }
}

void run_add_patches(const AddPatches& op, KernelCall& call) {
  with_arithmetic_type(call.input(0).dtype, [&]<class T>() { add_patches<T>(op, call); });
}

}  // namespace

struct WindowKernels {
  static constexpr std::array kEntries = {
      kernel<Conv, run_conv>(),
      kernel<Pool, run_pool>(),
      kernel<MaxPoolIndices, run_max_pool_indices>(),
      kernel<AddPatches, run_add_patches>(),
  };
};

KernelList window_kernels() { return list_of<WindowKernels>(); }

}  // namespace kiln::portable
