#include "kernels/cpu/nn/copy.h"

#include <algorithm>

#include "kernels/cpu/simd/axis_view.h"
#include "kernels/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/nn/copy.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE void copy_row(int64_t count, const float* x, int64_t step, float* y) {
  if (step == 1) {
    return for_each_vector(
        count, [&](int64_t i, auto part) KILN_SIMD_LAMBDA { part.store(part.load(x + i), y + i); });
  }
  int64_t i = 0;
  // Each turn also reads the element after the last that it takes, so one more must follow.
  for (; step == 2 && i + kLanes < count; i += kLanes) {
    Floats even;
    Floats odd;
    hn::LoadInterleaved2(FloatTag(), x + 2 * i, even, odd);
    store(even, y + i);
  }
  for (; i < count; ++i) y[i] = x[i * step];
}

void copy_rows(int64_t rows, int64_t columns, const float* x, MatrixStrides strides, float* y,
               int64_t y_stride) {
  for (int64_t row = 0; row < rows; ++row) {
    copy_row(columns, x + row * strides.row, strides.column, y + row * y_stride);
  }
}

}  // namespace
}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

void copy_matrix(int64_t rows, int64_t columns, const float* x, MatrixStrides strides, float* y,
                 int64_t y_stride, Workspace& workspace) {
  if (columns == 0) return;
  const auto copy = KILN_DISPATCH(copy_rows);
  if (rows == 1) {
    return for_row_ranges(columns, 1, workspace, [&](int64_t begin, int64_t end) {
      copy(1, end - begin, x + begin * strides.column, strides, y + begin, y_stride);
    });
  }
  for_row_ranges(rows, columns, workspace, [&](int64_t begin, int64_t end) {
    copy(end - begin, columns, x + begin * strides.row, strides, y + begin * y_stride, y_stride);
  });
}

}  // namespace kiln::cpu
#endif
