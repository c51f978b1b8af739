#include "kernels/cpu/nn/reduce.h"

#include "kernels/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/nn/reduce.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/fold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

/// Stands in for a fold.
struct Mean {};

template <class Fold>
void reduce_lines(const float* x, int64_t length, float* y, int64_t lines) {
  for (int64_t i = 0; i < lines; ++i, x += length) {
    if constexpr (std::is_same_v<Fold, Mean>) {
      y[i] = mean_of_line(x, length);
    } else {
      y[i] = fold_line<Fold>(length, LineElements{x});
    }
  }
}

template <class Fold>
void reduce_strip(const AxisView& view, AxisStrip strip, const float* x, float* y) {
  HWY_ALIGN float results[AxisStrip::kMaxColumns];
  const MatrixElements elements = {x + strip.offset(view), view.inner};
  if constexpr (std::is_same_v<Fold, Mean>) {
    means_of_columns(elements, view.length, strip.columns, results);
  } else {
    fold_columns<Fold>(0, view.length, strip.columns, results, elements);
  }
  std::copy_n(results, strip.columns, y + strip.outer * view.inner + strip.first_column);
}

template <class Fold>
void reduce_with(const AxisView& view, const float* x, float* y, Workspace& workspace) {
  if (view.inner == 1) {
    for_row_ranges(view.outer, view.length, workspace, [&](int64_t begin, int64_t end) {
      reduce_lines<Fold>(x + begin * view.length, view.length, y + begin, end - begin);
    });
  } else {
    for_each_strip(view, workspace,
                   [&](AxisStrip strip) { reduce_strip<Fold>(view, strip, x, y); });
  }
}

bool is_line_finite(const float* x, int64_t count) {
  // Zero times anything else is NaN.
  const auto times_zero = [x](int64_t i, auto part)
                              KILN_SIMD_LAMBDA { return hn::Mul(part.load(x + i), zeros()); };
  return fold_line<SumFold>(count, times_zero) == 0;
}

void run_reduce(Reduction reduction, const AxisView& view, const float* x, float* y,
                Workspace& workspace) {
  switch (reduction) {
    case Reduction::kSum: return reduce_with<SumFold>(view, x, y, workspace);
    case Reduction::kMean: return reduce_with<Mean>(view, x, y, workspace);
    case Reduction::kMax: return reduce_with<MaxFold>(view, x, y, workspace);
    case Reduction::kMin: return reduce_with<MinFold>(view, x, y, workspace);
  }
}

}  // namespace
}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

bool all_finite(const float* x, int64_t count) { return KILN_DISPATCH(is_line_finite)(x, count); }

void reduce(Reduction reduction, const AxisView& view, const float* x, float* y,
            Workspace& workspace) {
  KILN_DISPATCH(run_reduce)(reduction, view, x, y, workspace);
}

}  // namespace kiln::cpu
#endif
