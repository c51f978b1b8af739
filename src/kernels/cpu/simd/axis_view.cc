#include "kernels/cpu/simd/axis_view.h"

#include <algorithm>

namespace kiln::cpu {
namespace {

/// Elements that take a few microseconds to pass over (Skylake-SP).
constexpr int64_t kLineGrain = 8192;
constexpr int64_t kFloatsPerLine = kAlignment / sizeof(float);

}  // namespace

void for_row_ranges(int64_t rows, int64_t length, Workspace& workspace,
                    FunctionRef<void(int64_t, int64_t)> body) {
  if (rows == 0) return;
  if (rows * length < 2 * kLineGrain) return body(0, rows);
  workspace.parallel_ranges(rows, kLineGrain / length,
                            [&](int64_t begin, int64_t end, int) { body(begin, end); });
}

void for_each_strip(const AxisView& view, Workspace& workspace, FunctionRef<void(AxisStrip)> body) {
  if (view.outer == 0 || view.inner == 0) return;
  const int64_t share = ceil_div(view.inner, ceil_div(workspace.workers(), view.outer));
  const int64_t width = std::min(round_up(share, kFloatsPerLine), AxisStrip::kMaxColumns);
  const int64_t strips = ceil_div(view.inner, width);
  const int64_t elements = view.length * std::min(width, view.inner);
  for_row_ranges(view.outer * strips, elements, workspace, [&](int64_t begin, int64_t end) {
    int64_t outer = begin / strips, column = begin % strips * width;
    for (int64_t i = begin; i < end; ++i) {
      body({outer, column, std::min(width, view.inner - column)});
      column += width;
      if (column >= view.inner) column = 0, ++outer;
    }
  });
}

}  // namespace kiln::cpu
