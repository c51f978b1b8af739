#include "kernels/cpu/nn/running_sum.h"

#include <algorithm>

namespace kiln::cpu {
namespace {

/// Sums `count` lines that start `gap` apart side by side, which hides the adder's latency.
template <int64_t kMaxLines, bool kExclusive>
[[gnu::always_inline]] inline void sum_lines(int64_t count, int64_t gap, int64_t length,
                                             int64_t step, const float* __restrict x,
                                             float* __restrict y) {
  double totals[kMaxLines];
  std::fill_n(totals, count, 0.0);
  for (int64_t i = 0; i < length; ++i) {
    for (int64_t line = 0; line < count; ++line) {
      const double before = totals[line];
      totals[line] += x[i * step + line * gap];
      y[i * step + line * gap] = static_cast<float>(kExclusive ? before : totals[line]);
    }
  }
}

template <bool kExclusive>
void sum_view(const AxisView& view, int64_t step, const float* x, float* y, Workspace& workspace) {
  const int64_t length = view.length;
  if (view.inner != 1) {
    return for_each_strip(view, workspace, [&](AxisStrip strip) {
      const int64_t at = strip.offset(view);
      sum_lines<AxisStrip::kMaxColumns, kExclusive>(strip.columns, 1, length, step, x + at, y + at);
    });
  }
  constexpr int64_t kLines = 3;
  for_row_ranges(view.outer, length, workspace, [&](int64_t row, int64_t end) {
    for (; row + kLines <= end; row += kLines) {
      sum_lines<kLines, kExclusive>(kLines, length, length, step, x + row * length,
                                    y + row * length);
    }
    for (; row < end; ++row)
      sum_lines<1, kExclusive>(1, 0, length, step, x + row * length, y + row * length);
  });
}

}  // namespace

void running_sum(const AxisView& view, bool exclusive, bool reverse, const float* x, float* y,
                 Workspace& workspace) {
  const int64_t start = reverse ? (view.length - 1) * view.inner : 0;
  (exclusive ? sum_view<true> : sum_view<false>)(view, reverse ? -view.inner : view.inner,
                                                 x + start, y + start, workspace);
}

}  // namespace kiln::cpu
