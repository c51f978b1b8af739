#include "kernels/cpu/image/separable_pool.h"

#include <algorithm>

#include "kernels/cpu/gemm/block_grid.h"
#include "kernels/cpu/simd/axis_view.h"
#include "kernels/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/image/separable_pool.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/fold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

/// Folds `count` cells `step` apart, each of which `read(address)` gives a vector of.
template <class Fold, class Read>
HWY_INLINE Floats pool_cells(const float* x, int64_t count, int64_t step, float factor,
                             const Read& read) {
  Floats total = count > 0 ? read(x) : splat(Fold::kIdentity);
  for (int64_t i = 1; i < count; ++i) total = Fold::combine(total, read(x + i * step));
  return std::is_same_v<Fold, SumFold> ? hn::Mul(total, splat(factor)) : total;
}

/// The windows that lie wholly in the input.
IndexRange whole_windows(const PoolAxis& axis) {
  const int64_t last_start = axis.input + axis.pad_begin - (axis.window - 1) * axis.dilation - 1;
  return {ceil_div(axis.pad_begin, axis.stride),
          last_start < 0 ? 0 : std::min(last_start / axis.stride + 1, axis.output)};
}

/// Computes the `rows` of the result, counted through all outer indices, and `columns` of each.
template <class Fold>
void pool_rows(const PoolAxis axis, int64_t inner, PoolKind kind, IndexRange rows,
               IndexRange columns, const float* x, float* y) {
  const bool counts_padding = kind == PoolKind::kAverageWithPadding;
  const IndexRange whole = whole_windows(axis);
  const float whole_factor = 1.0f / axis.window;
  x += rows.begin / axis.output * axis.input * inner + columns.begin;
  y += rows.begin * inner + columns.begin;
  for (int64_t left = rows.size(), i = rows.begin % axis.output; left > 0;) {
    const int64_t run = i < whole.begin ? 0 : std::min(whole.end - i, left);
    const float* first = x + (i * axis.stride - axis.pad_begin) * inner;
    int64_t done = 1;
    if (inner == 1 && axis.stride <= 2 && run > 0) {
      // Along the innermost axis, a vector holds adjacent windows.
      done = run;
      for_each_vector(run, [&](int64_t j, auto part) KILN_SIMD_LAMBDA {
        const int64_t lanes = std::min(run - j, kLanes);
        const auto read = [&](const float* at) KILN_SIMD_LAMBDA {
          return axis.stride == 1 ? part.load(at) : load_evens(at, lanes);
        };
        part.store(pool_cells<Fold>(first + j * axis.stride, axis.window, axis.dilation,
                                    whole_factor, read),
                   y + j);
      });
    } else {
      const PoolTaps taps =
          run > 0 ? PoolTaps{i * axis.stride - axis.pad_begin, axis.window, axis.window}
                  : find_taps(axis, i, counts_padding);
      const float factor = run > 0 ? whole_factor : 1.0f / taps.counted;
      for_each_vector(columns.size(), [&](int64_t j, auto part) KILN_SIMD_LAMBDA {
        const auto read = [&](const float* at) KILN_SIMD_LAMBDA { return part.load(at); };
        part.store(pool_cells<Fold>(x + taps.first * inner + j, taps.inside, axis.dilation * inner,
                                    factor, read),
                   y + j);
      });
    }
    left -= done, y += done * inner;
    if ((i += done) == axis.output) i = 0, x += axis.input * inner;
  }
}

void pool_part(const PoolAxis& axis, int64_t inner, PoolKind kind, IndexRange rows,
               IndexRange columns, const float* x, float* y) {
  (kind == PoolKind::kMax ? pool_rows<MaxFold> : pool_rows<SumFold>)(axis, inner, kind, rows,
                                                                     columns, x, y);
}

}  // namespace
}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

void pool_separably(int64_t outer, std::span<const PoolAxis> axes, int64_t inner, PoolKind kind,
                    const float* x, float* y, Workspace& workspace) {
  // The cells of overlapping windows stay in the L1 cache if rows are cut to this length.
  constexpr int64_t kPiece = 512;
  const auto kernel = KILN_DISPATCH(pool_part);
  for (size_t i = 0; i < axes.size(); ++i) {
    const PoolAxis& axis = axes[i];
    const bool is_last = i + 1 == axes.size();
    if (!is_last && axis.window == 1 && axis.stride == 1 && axis.input == axis.output) {
      outer *= axis.output;
      continue;
    }
    int64_t width = inner;
    for (const PoolAxis& later : axes.subspan(i + 1)) width *= later.input;
    outer *= axis.output;
    float* result = is_last ? y : workspace.scratch<float>(checked_mul(outer, width));
    const int64_t piece = axis.window > axis.stride || outer < workspace.workers()
                              ? kPiece
                              : std::max<int64_t>(width, 1);
    for_row_ranges(ceil_div(width, piece) * outer, std::min(width, piece) * axis.window, workspace,
                   [&](int64_t begin, int64_t end) {
                     for (int64_t count = 0; begin < end; begin += count) {
                       const int64_t row = begin % outer, column = begin / outer * piece;
                       count = std::min(outer - row, end - begin);
                       kernel(axis, width, kind, {row, row + count},
                              {column, std::min(column + piece, width)}, x, result);
                     }
                   });
    x = result;
  }
}

}  // namespace kiln::cpu
#endif
