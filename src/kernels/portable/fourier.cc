#include "common/op_defs/fourier.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "kernels/portable/numeric.h"

namespace kiln::portable {
namespace {

/// Unlike `std::complex`, it multiplies without a check for infinities.
template <class T>
struct ComplexOf {
  T re;
  T im;

  /// exp(-2 pi i * numerator / denominator)
  static ComplexOf unit_root(int64_t numerator, int64_t denominator) {
    const double angle =
        -2 * std::numbers::pi * static_cast<double>(numerator) / static_cast<double>(denominator);
    return {static_cast<T>(std::cos(angle)), static_cast<T>(std::sin(angle))};
  }

  ComplexOf operator+(ComplexOf b) const { return {re + b.re, im + b.im}; }
  ComplexOf operator-(ComplexOf b) const { return {re - b.re, im - b.im}; }
  ComplexOf operator*(ComplexOf b) const { return {re * b.re - im * b.im, re * b.im + im * b.re}; }
  ComplexOf operator*(T b) const { return {re * b, im * b}; }
  friend ComplexOf conjugate(ComplexOf a) { return {a.re, -a.im}; }
  friend ComplexOf times_i(ComplexOf a) { return {-a.im, a.re}; }
};

bool has_only_small_factors(int64_t length) {
  for (const int factor : {2, 3, 5}) {
    while (length % factor == 0) length /= factor;
  }
  return length == 1;
}

/// Stockham's self-sorting transform, for a length whose prime factors are 2, 3 and 5.
template <class T>
class MixedRadixFft {
 public:
  using Complex = ComplexOf<T>;

  MixedRadixFft(int64_t length, Workspace& workspace)
      : length_(length),
        roots_(workspace.scratch<Complex>(length)),
        spare_(workspace.scratch<Complex>(length)) {
    for (int64_t i = 0; i < length; ++i) roots_[i] = Complex::unit_root(i, length);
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
    } else if constexpr (kRadix == 3) {
      const Complex even = x[0] + (x[1] + x[2]) * roots[1].re;
      const Complex odd = times_i((x[1] - x[2]) * roots[1].im);
      return {x[0] + (x[1] + x[2]), even + odd, even - odd};
    } else if constexpr (kRadix == 4) {
      const Complex odd = times_i(x[3] - x[1]);
      return {(x[0] + x[2]) + (x[1] + x[3]), (x[0] - x[2]) + odd, (x[0] + x[2]) - (x[1] + x[3]),
              (x[0] - x[2]) - odd};
    } else {
      // Points j and 5 - j meet conjugate roots, and bins k and 5 - k differ only in one sign.
      const auto even = [&](int j, int k) {
        return x[0] + (x[1] + x[4]) * roots[j].re + (x[2] + x[3]) * roots[k].re;
      };
      const auto odd = [&](int j, int k) {
        return times_i((x[1] - x[4]) * roots[j].im + (x[2] - x[3]) * roots[k].im);
      };
      return {x[0] + (x[1] + x[4]) + (x[2] + x[3]), even(1, 2) + odd(1, 2), even(2, 4) + odd(2, 4),
              even(2, 4) - odd(2, 4), even(1, 2) - odd(1, 2)};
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
template <class T>
class Fft {
 public:
  using Complex = ComplexOf<T>;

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
      chirp_[i] = Complex::unit_root(square, 2 * length);
      filter_[i] = filter_[(padded - i) % padded] = conjugate(chirp_[i]) * (T{1} / padded);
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
  MixedRadixFft<T> inner_;
  Complex* chirp_ = nullptr;
  Complex* filter_ = nullptr;
};

template <class T>
void transform_signals(const Dft& op, KernelCall& call) {
  using Complex = ComplexOf<T>;
  const TensorView x = call.input(0);
  const TensorView y = call.output(0);
  const int64_t length = call.size(op.length);
  const bool is_half_spectrum = op.one_sided && op.inverse;
  const int64_t used = std::min(x.dim(-2), is_half_spectrum ? length / 2 + 1 : length);
  const bool is_complex_input = x.dim(-1) == 2;
  // The inverse is the forward transform between two conjugations.
  const T sign = op.inverse ? -1 : 1;
  const T scale = op.inverse ? 1 / static_cast<T>(length) : 1;

  const Fft<T> fft(length, call.workspace());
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
    if (!is_complex_input) {
      // These bins of a real signal are real. A rounding error would give them a false phase.
      buffer[0].im = 0;
      if (length % 2 == 0) buffer[length / 2].im = 0;
    }
    for (int64_t i = 0; i < y.dim(-2); ++i) {
      *target++ = buffer[i].re * scale;
      if (!is_half_spectrum) *target++ = buffer[i].im * scale * sign;
    }
  }
}

void dft(const Dft& op, KernelCall& call) {
  with_float_type(call.input(0).dtype, [&]<class T>() { transform_signals<T>(op, call); });
}

}  // namespace

struct FourierKernels {
  static constexpr std::array kEntries = {kernel<Dft, dft>()};
};

KernelList fourier_kernels() { return list_of<FourierKernels>(); }

}  // namespace kiln::portable
