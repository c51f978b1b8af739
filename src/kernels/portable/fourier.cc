#include "opset/fourier.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "kernels/portable/numeric.h"

namespace kiln::portable {
namespace {

/// Unlike `std::complex`, it multiplies without a check for infinities.
struct Complex {
  double re;
  double im;
};

Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
Complex operator*(Complex a, Complex b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}
Complex operator*(Complex a, double b) { return {a.re * b, a.im * b}; }
Complex conjugate(Complex a) { return {a.re, -a.im}; }

/// exp(-2 pi i * numerator / denominator)
Complex unit_root(int64_t numerator, int64_t denominator) {
  const double angle =
      -2 * std::numbers::pi * static_cast<double>(numerator) / static_cast<double>(denominator);
  return {std::cos(angle), std::sin(angle)};
}

bool has_only_small_factors(int64_t length) {
  for (const int factor : {2, 3, 5}) {
    while (length % factor == 0) length /= factor;
  }
  return length == 1;
}

/// Stockham's self-sorting transform, for a length whose prime factors are 2, 3 and 5.
class MixedRadixFft {
 public:
  MixedRadixFft(int64_t length, Workspace& workspace)
      : length_(length),
        roots_(workspace.scratch<Complex>(length)),
        spare_(workspace.scratch<Complex>(length)) {
    for (int64_t i = 0; i < length; ++i) roots_[i] = unit_root(i, length);
  }

  int64_t length() const { return length_; }

  void transform(Complex* data) const {
    Complex* from = data;
    Complex* to = spare_;
    for (int64_t stride = 1; stride < length_; std::swap(from, to)) {
      const int64_t left = length_ / stride;
      stride *= left % 4 == 0   ? split<4>(from, to, stride)
                : left % 2 == 0 ? split<2>(from, to, stride)
                : left % 3 == 0 ? split<3>(from, to, stride)
                                : split<5>(from, to, stride);
    }
    if (from != data) std::copy_n(from, length_, data);
  }

 private:
  template <size_t kRadix>
  using Points = std::array<Complex, kRadix>;

  template <size_t kRadix>
  static Points<kRadix> small_dft(const Points<kRadix>& x, const Points<kRadix>& roots) {
    if constexpr (kRadix == 2) {
      return {x[0] + x[1], x[0] - x[1]};
    } else if constexpr (kRadix == 4) {
      const Complex odd = x[1] - x[3];
      const Complex turned = {odd.im, -odd.re};
      return {(x[0] + x[2]) + (x[1] + x[3]), (x[0] - x[2]) + turned, (x[0] + x[2]) - (x[1] + x[3]),
              (x[0] - x[2]) - turned};
    } else {
      Points<kRadix> y;
      y.fill(x[0]);
#pragma GCC unroll 4
      for (size_t j = 1; j < kRadix; ++j) {
        y[0] = y[0] + x[j];
#pragma GCC unroll 4
        for (size_t k = 1; k < kRadix; ++k) y[k] = y[k] + x[j] * roots[j * k % kRadix];
      }
      return y;
    }
  }

  /// Turns `stride` interleaved transforms into `kRadix` times as many shorter ones.
  template <size_t kRadix>
  int64_t split(const Complex* from, Complex* to, int64_t stride) const {
    const int64_t part = length_ / kRadix;
    Points<kRadix> roots;
    for (size_t k = 0; k < kRadix; ++k) roots[k] = roots_[k * part];
    for (int64_t first = 0; first < part; first += stride) {
      for (int64_t i = 0; i < stride; ++i) {
        Points<kRadix> x;
#pragma GCC unroll 5
        for (size_t k = 0; k < kRadix; ++k) x[k] = from[k * part + first + i];
        const Points<kRadix> y = small_dft(x, roots);
#pragma GCC unroll 5
        for (size_t k = 0; k < kRadix; ++k) {
          to[first * kRadix + k * stride + i] = k == 0 ? y[k] : y[k] * roots_[first * k];
        }
      }
    }
    return kRadix;
  }

  int64_t length_;
  Complex* roots_;
  Complex* spare_;
};

/// The forward transform of any length. One with a large prime factor becomes a convolution with a
/// chirp (Bluestein's method), which is padded to a power of two.
class Fft {
 public:
  Fft(int64_t length, Workspace& workspace)
      : length_(length),
        inner_(has_only_small_factors(length) ? length : std::bit_ceil<uint64_t>(2 * length - 1),
               workspace) {
    const int64_t padded = inner_.length();
    if (padded == length) return;
    chirp_ = workspace.scratch<Complex>(length);
    filter_ = workspace.scratch<Complex>(padded);
    std::fill_n(filter_, padded, Complex{});
    for (int64_t i = 0, square = 0; i < length; square = (square + 2 * i + 1) % (2 * length), ++i) {
      chirp_[i] = unit_root(square, 2 * length);
      filter_[i] = filter_[(padded - i) % padded] = conjugate(chirp_[i]) * (1.0 / padded);
    }
    inner_.transform(filter_);
  }

  /// The room that `transform` needs in its buffer.
  int64_t buffer_size() const { return inner_.length(); }

  void transform(Complex* buffer) const {
    if (!chirp_) return inner_.transform(buffer);
    for (int64_t i = 0; i < length_; ++i) buffer[i] = buffer[i] * chirp_[i];
    std::fill(buffer + length_, buffer + buffer_size(), Complex{});
    inner_.transform(buffer);
    for (int64_t i = 0; i < buffer_size(); ++i) buffer[i] = conjugate(buffer[i] * filter_[i]);
    inner_.transform(buffer);
    for (int64_t i = 0; i < length_; ++i) buffer[i] = conjugate(buffer[i]) * chirp_[i];
  }

 private:
  int64_t length_;
  MixedRadixFft inner_;
  Complex* chirp_ = nullptr;
  Complex* filter_ = nullptr;
};

template <class T>
void transform_signals(const Dft& op, KernelCall& call) {
  const TensorView x = call.input(0);
  const TensorView y = call.output(0);
  const int64_t length = call.size(op.length);
  const bool is_half_spectrum = op.one_sided && op.inverse;
  const int64_t used = std::min(x.dim(-2), is_half_spectrum ? length / 2 + 1 : length);
  const bool is_complex_input = x.dim(-1) == 2;
  // The inverse is the forward transform between two conjugations.
  const double sign = op.inverse ? -1 : 1;
  const double scale = op.inverse ? 1 / static_cast<double>(length) : 1;

  const Fft fft(length, call.workspace());
  auto* buffer = call.workspace().scratch<Complex>(fft.buffer_size());
  const T* source = read_as<T>(x, call);
  const WriteAs<T> result(y, call);
  for (T* target = result.data(); target != result.data() + y.size;) {
    for (int64_t i = 0; i < used; ++i) {
      buffer[i] = is_complex_input ? Complex{source[2 * i], sign * source[2 * i + 1]}
                                   : Complex{source[i], 0};
    }
    source += x.dim(-2) * x.dim(-1);
    std::fill(buffer + used, buffer + length, Complex{});
    if (is_half_spectrum) {
      for (int64_t i = length / 2 + 1; i < length; ++i) buffer[i] = conjugate(buffer[length - i]);
    }
    fft.transform(buffer);
    for (int64_t i = 0; i < y.dim(-2); ++i) {
      *target++ = static_cast<T>(buffer[i].re * scale);
      if (!is_half_spectrum) *target++ = static_cast<T>(buffer[i].im * scale * sign);
    }
  }
}

void dft(const Dft& op, KernelCall& call) {
  with_float_type(call.input(0).dtype, [&]<class T>() { transform_signals<T>(op, call); });
}

}  // namespace

KernelList fourier_kernels() { return {kernel<Dft, dft>()}; }

}  // namespace kiln::portable
