#include "kernels/cpu/nn/softmax.h"

#include <algorithm>

#include "kernels/cpu/nn/transpose.h"
#include "kernels/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/nn/softmax.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/fold-inl.h"
#include "kernels/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

/// Rows up to this length take one lane each, if there are enough to fill a vector (Skylake-SP).
constexpr int64_t kShortRow = 24;

/// May lose a NaN, which reaches the result through the sum all the same.
struct QuickMaxFold {
  static constexpr float kIdentity = -kInfinity;
  static HWY_INLINE Floats combine(Floats a, Floats b) { return hn::Max(a, b); }
  static HWY_INLINE float across_lanes(Floats v) { return max_of_lanes(v); }
};

template <bool kLog>
KILN_INTERLEAVE void softmax_long_rows(int64_t rows, int64_t length, const float* x, float* y) {
  for (int64_t row = 0; row < rows; ++row, x += length, y += length) {
    const float peak = fold_line<QuickMaxFold>(length, LineElements{x});
    const float sum = fold_line<SumFold>(length, [=](int64_t i, auto part) KILN_SIMD_LAMBDA {
      const Floats weight = exp_or_zero(hn::Sub(part.load(x + i), splat(peak)));
      if (!kLog) part.store(weight, y + i);
      return weight;
    });
    const Floats norm = kLog ? log(splat(sum)) : splat(1 / sum);
    for_each_vector(length, [&](int64_t i, auto part) KILN_SIMD_LAMBDA {
      part.store(kLog ? hn::Sub(hn::Sub(part.load(x + i), splat(peak)), norm)
                      : hn::Mul(part.load(y + i), norm),
                 y + i);
    });
  }
}

template <bool kLog>
HWY_NOINLINE void softmax_columns(int64_t length, int64_t columns, int64_t stride, const float* x,
                                  float* y) {
  HWY_ALIGN float peaks[AxisStrip::kMaxColumns], norms[AxisStrip::kMaxColumns];
  const MatrixElements elements = {x, stride};
  fold_columns<QuickMaxFold>(0, length, columns, peaks, elements);
  const auto shifted = [elements, &peaks](int64_t row, int64_t i, auto part) KILN_SIMD_LAMBDA {
    return hn::Sub(elements(row, i, part), load(peaks + i));
  };
  fold_columns<SumFold>(0, length, columns, norms,
                        [=](int64_t row, int64_t i, auto part) KILN_SIMD_LAMBDA {
                          const Floats weight = exp_or_zero(shifted(row, i, part));
                          if (!kLog) part.store(weight, y + row * stride + i);
                          return weight;
                        });
  for (int64_t i = 0; i < columns; i += kLanes) {
    store(kLog ? log(load(norms + i)) : hn::Div(splat(1), load(norms + i)), norms + i);
  }
  for (int64_t row = 0; row < length; ++row, y += stride) {
    for_each_vector(columns, [&](int64_t i, auto part) KILN_SIMD_LAMBDA {
      const Floats norm = load(norms + i);
      part.store(kLog ? hn::Sub(shifted(row, i, part), norm) : hn::Mul(part.load(y + i), norm),
                 y + i);
    });
  }
}

template <bool kLog>
void softmax_short_rows(int64_t rows, int64_t length, const float* x, float* y) {
  constexpr int64_t kBlock = 64;
  HWY_ALIGN float tile[kShortRow * kBlock];
  for (int64_t row = 0; row < rows; row += kBlock) {
    const int64_t count = std::min(kBlock, rows - row);
    transpose_matrix(count, length, x + row * length, length, tile, kBlock);
    softmax_columns<kLog>(length, count, kBlock, tile, tile);
    transpose_matrix(length, count, tile, kBlock, y + row * length, length);
  }
}

template <bool kLog>
void softmax_view(const AxisView& view, const float* x, float* y, Workspace& workspace) {
  if (view.inner != 1) {
    return for_each_strip(view, workspace, [&](AxisStrip strip) {
      const int64_t offset = strip.offset(view);
      softmax_columns<kLog>(view.length, strip.columns, view.inner, x + offset, y + offset);
    });
  }
  const bool transposed = view.length <= kShortRow && view.outer >= kLanes;
  const auto kernel = transposed ? softmax_short_rows<kLog> : softmax_long_rows<kLog>;
  for_row_ranges(view.outer, view.length, workspace, [&](int64_t begin, int64_t end) {
    kernel(end - begin, view.length, x + begin * view.length, y + begin * view.length);
  });
}

void run_softmax(bool logarithm, const AxisView& view, const float* x, float* y,
                 Workspace& workspace) {
  (logarithm ? softmax_view<true> : softmax_view<false>)(view, x, y, workspace);
}

}  // namespace
}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

void softmax(const AxisView& view, const float* x, float* y, Workspace& workspace) {
  KILN_DISPATCH(run_softmax)(false, view, x, y, workspace);
}

void log_softmax(const AxisView& view, const float* x, float* y, Workspace& workspace) {
  KILN_DISPATCH(run_softmax)(true, view, x, y, workspace);
}

}  // namespace kiln::cpu
#endif
