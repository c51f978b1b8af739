#include "kernels/cpu/nn/norm.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/nn/norm.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/fold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE Floats square(Floats v) { return hn::Mul(v, v); }

HWY_INLINE Floats apply_gain_and_bias(Floats v, const float* gain, const float* bias, int64_t i,
                                      auto part) {
  if (gain && bias) return hn::MulAdd(v, part.load(gain + i), part.load(bias + i));
  if (gain) return hn::Mul(v, part.load(gain + i));
  return bias ? hn::Add(v, part.load(bias + i)) : v;
}

/// The variance comes from a second pass, as E[x^2] - E[x]^2 cancels when the mean is large.
void normalize_rows(NormParams params, bool center, int64_t rows, int64_t columns, const float* x,
                    float* y) {
  // Each pass ends in a long chain of dependent operations, which those of other rows can overlap.
  constexpr int64_t kGroup = 4;
  for (; rows > 0; rows -= kGroup) {
    const int64_t group = rows < kGroup ? rows : kGroup;
    float means[kGroup] = {}, factors[kGroup];
    for (int64_t row = 0; center && row < group; ++row) {
      means[row] = mean_of_line(x + row * columns, columns);
    }
    for (int64_t row = 0; row < group; ++row) {
      const auto squared_deviation =
          [line = x + row * columns, mean = means[row]](int64_t i, auto part)
              KILN_SIMD_LAMBDA { return square(hn::Sub(part.load(line + i), splat(mean))); };
      const float variance = fold_line<SumFold>(columns, squared_deviation) / columns;
      factors[row] = 1 / std::sqrt(variance + params.epsilon);
    }
    for (int64_t row = 0; row < group; ++row, x += columns, y += columns) {
      const Floats mean = splat(means[row]), factor = splat(factors[row]);
      for_each_vector(columns, [&](int64_t i, auto part) KILN_SIMD_LAMBDA {
        const Floats normal = hn::Mul(hn::Sub(part.load(x + i), mean), factor);
        part.store(apply_gain_and_bias(normal, params.gain, params.bias, i, part), y + i);
      });
    }
  }
}

/// Writes each channel's mean over some pixels, and the sum of its squared deviations from that.
void measure_pixels(const float* x, int64_t pixels, int64_t channels, float* all_means,
                    float* all_squares) {
  for (int64_t first = 0; first < channels; first += AxisStrip::kMaxColumns) {
    const int64_t columns = std::min(channels - first, AxisStrip::kMaxColumns);
    const MatrixElements elements = {x + first, channels};
    HWY_ALIGN float means[AxisStrip::kMaxColumns], squares[AxisStrip::kMaxColumns];
    means_of_columns(elements, pixels, columns, means);
    fold_columns<SumFold>(0, pixels, columns, squares,
                          [elements, &means](int64_t row, int64_t i, auto part) KILN_SIMD_LAMBDA {
                            return square(hn::Sub(elements(row, i, part), load(means + i)));
                          });
    std::copy_n(means, columns, all_means + first);
    std::copy_n(squares, columns, all_squares + first);
  }
}

void normalize_pixels(NormParams params, int64_t pixels, int64_t channels, const float* means,
                      const float* factors, const float* x, float* y) {
  for (int64_t pixel = 0; pixel < pixels; ++pixel, x += channels, y += channels) {
    for_each_vector(channels, [&](int64_t i, auto part) KILN_SIMD_LAMBDA {
      const Floats normal =
          hn::Mul(hn::Sub(part.load(x + i), part.load(means + i)), part.load(factors + i));
      part.store(apply_gain_and_bias(normal, params.gain, params.bias, i, part), y + i);
    });
  }
}

}  // namespace
}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

static void row_norm(const NormParams& params, bool center, int64_t rows, int64_t columns,
                     const float* x, float* y, Workspace& workspace) {
  for_row_ranges(rows, columns, workspace, [&](int64_t begin, int64_t end) {
    const auto normalize = KILN_DISPATCH(normalize_rows);
    normalize(params, center, end - begin, columns, x + begin * columns, y + begin * columns);
  });
}

void layer_norm(const NormParams& params, int64_t rows, int64_t columns, const float* x, float* y,
                Workspace& workspace) {
  row_norm(params, true, rows, columns, x, y, workspace);
}

void rms_norm(const NormParams& params, int64_t rows, int64_t columns, const float* x, float* y,
              Workspace& workspace) {
  row_norm(params, false, rows, columns, x, y, workspace);
}

/// Joins the moments of the pieces of one image, which are [piece][mean or squares][channel], in
/// double. It leaves each channel's mean and 1 / deviation in place of the first piece's.
static void join_moments(const AxisView& view, int64_t piece, int64_t group_size, float epsilon,
                         double* sums, float* moments) {
  const int64_t channels = view.inner;
  double *means = sums, *squares = sums + channels;
  std::fill_n(sums, 2 * channels, 0.0);
  const auto for_each_piece = [&](const auto& add) {
    const float* own = moments;
    for (int64_t first = 0; first < view.length; first += piece, own += 2 * channels) {
      const auto pixels = static_cast<double>(std::min(view.length - first, piece));
      for (int64_t c = 0; c < channels; ++c) add(c, pixels, own[c], own[channels + c]);
    }
  };
  const auto average_groups = [&](double* totals) {
    for (double* group = totals; group != totals + channels; group += group_size) {
      std::fill_n(group, group_size,
                  std::reduce(group, group + group_size) / (view.length * group_size));
    }
  };
  for_each_piece([&](int64_t c, double pixels, double mean, double) { means[c] += pixels * mean; });
  average_groups(means);
  for_each_piece([&](int64_t c, double pixels, double mean, double own_squares) {
    squares[c] += own_squares + pixels * (mean - means[c]) * (mean - means[c]);
  });
  average_groups(squares);
  for (int64_t c = 0; c < channels; ++c) {
    moments[c] = static_cast<float>(means[c]);
    moments[channels + c] = static_cast<float>(1 / std::sqrt(squares[c] + epsilon));
  }
}

void group_norm(const NormParams& params, const AxisView& view, int64_t group_size, const float* x,
                float* y, Workspace& workspace) {
  // A piece of an image stays in the L1 cache for its two passes, unless its pixels are very long.
  constexpr int64_t kPieceElements = 4096, kLeastPiece = 16;
  const int64_t channels = view.inner;
  if (view.length == 0 || channels == 0) return;
  const int64_t piece = std::max(kPieceElements / channels, kLeastPiece);
  const int64_t pieces = ceil_div(view.length, piece), image_moments = 2 * pieces * channels;
  float* moments = workspace.scratch<float>(view.outer * image_moments);
  const auto for_each_piece = [&](const auto& body) {
    for_row_ranges(view.outer * pieces, std::min(piece, view.length) * channels, workspace,
                   [&](int64_t begin, int64_t end) {
                     for (int64_t i = begin; i < end; ++i) {
                       const int64_t first = i % pieces * piece;
                       body(i, (i / pieces * view.length + first) * channels,
                            std::min(view.length - first, piece));
                     }
                   });
  };
  for_each_piece([&](int64_t i, int64_t offset, int64_t pixels) {
    float* own = moments + 2 * i * channels;
    KILN_DISPATCH(measure_pixels)(x + offset, pixels, channels, own, own + channels);
  });
  auto* sums = workspace.scratch<double>(2 * channels);
  for (int64_t image = 0; image < view.outer; ++image) {
    join_moments(view, piece, group_size, params.epsilon, sums, moments + image * image_moments);
  }
  for_each_piece([&](int64_t i, int64_t offset, int64_t pixels) {
    const float* own = moments + i / pieces * image_moments;
    KILN_DISPATCH(normalize_pixels)(params, pixels, channels, own, own + channels, x + offset,
                                    y + offset);
  });
}

}  // namespace kiln::cpu
#endif
