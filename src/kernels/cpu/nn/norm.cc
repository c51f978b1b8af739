#include "kernels/cpu/nn/norm.h"

#include <cmath>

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

void normalize_strip(NormParams params, AxisView view, AxisStrip strip, const float* x, float* y) {
  x += strip.offset(view), y += strip.offset(view);
  const MatrixElements elements = {x, view.inner};
  const Floats length = splat(view.length);
  HWY_ALIGN float means[AxisStrip::kMaxColumns], factors[AxisStrip::kMaxColumns];

  means_of_columns(elements, view.length, strip.columns, means);
  const auto deviation = [elements, &means](int64_t row, int64_t i, auto part) KILN_SIMD_LAMBDA {
    return hn::Sub(elements(row, i, part), load(means + i));
  };
  fold_columns<SumFold>(0, view.length, strip.columns, factors,
                        [deviation](int64_t row, int64_t i, auto part)
                            KILN_SIMD_LAMBDA { return square(deviation(row, i, part)); });
  for (int64_t i = 0; i < strip.columns; i += kLanes) {
    const Floats variance = hn::Div(load(factors + i), length);
    store(hn::Div(splat(1), hn::Sqrt(hn::Add(variance, splat(params.epsilon)))), factors + i);
  }

  for (int64_t row = 0; row < view.length; ++row, y += view.inner) {
    for_each_vector(strip.columns, [&](int64_t i, auto part) KILN_SIMD_LAMBDA {
      const Floats normal = hn::Mul(deviation(row, i, part), load(factors + i));
      const int64_t channel = strip.first_column + i;
      part.store(apply_gain_and_bias(normal, params.gain, params.bias, channel, part), y + i);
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

void instance_norm(const NormParams& params, const AxisView& view, const float* x, float* y,
                   Workspace& workspace) {
  for_each_strip(view, workspace, [&](AxisStrip strip) {
    KILN_DISPATCH(normalize_strip)(params, view, strip, x, y);
  });
}

}  // namespace kiln::cpu
#endif
