#include "kernels/cpu/reduce.h"

#include "kernels/cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/reduce.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/fold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

template <class Fold>
void reduce_lines(const float* x, int64_t length, float divisor, float* y, int64_t lines) {
  for (int64_t i = 0; i < lines; ++i, x += length) {
    y[i] = fold_line<Fold>(length, LineElements{x}) / divisor;
  }
}

template <class Fold>
void reduce_strip(const AxisView& view, AxisStrip strip, const float* x, float divisor, float* y) {
  HWY_ALIGN float totals[AxisStrip::kMaxColumns];
  fold_columns<Fold>(0, view.length, strip.columns, totals,
                     MatrixElements{x + strip.offset(view), view.inner});
  y += strip.outer * view.inner + strip.first_column;
  for_each_vector(strip.columns, [&](int64_t i, auto part) KILN_SIMD_LAMBDA {
    part.store(hn::Div(load(totals + i), splat(divisor)), y + i);
  });
}

template <class Fold>
void reduce_with(const AxisView& view, const float* x, float divisor, float* y,
                 Workspace& workspace) {
  if (view.inner == 1) {
    for_row_ranges(view.outer, view.length, workspace, [&](int64_t begin, int64_t end) {
      reduce_lines<Fold>(x + begin * view.length, view.length, divisor, y + begin, end - begin);
    });
  } else {
    for_each_strip(view, workspace,
                   [&](AxisStrip strip) { reduce_strip<Fold>(view, strip, x, divisor, y); });
  }
}

void run_reduce(Reduction reduction, const AxisView& view, const float* x, float* y,
                Workspace& workspace) {
  if (reduction == Reduction::kMax) return reduce_with<MaxFold>(view, x, 1, y, workspace);
  if (reduction == Reduction::kMin) return reduce_with<MinFold>(view, x, 1, y, workspace);
  reduce_with<SumFold>(view, x, reduction == Reduction::kMean ? view.length : 1, y, workspace);
}

}  // namespace
}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

void reduce(Reduction reduction, const AxisView& view, const float* x, float* y,
            Workspace& workspace) {
  KILN_DISPATCH(run_reduce)(reduction, view, x, y, workspace);
}

}  // namespace kiln::cpu
#endif
