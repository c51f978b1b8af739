#include "kernels/cpu/nn/transpose.h"

#include <algorithm>
#include <cstring>

#include "kernels/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/nn/transpose.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET != HWY_SCALAR

/// Four floats from each of the rows 0, 4, 8 and so on, for as many as fill the vector.
template <class D>
HWY_INLINE hn::Vec<D> load_quads(D d, const float* x, int64_t stride) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    return hn::LoadU(d, x);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, load_quads(half, x + hn::MaxLanes(half) * stride, stride),
                       load_quads(half, x, stride));
  }
}

/// Transposes four columns of as many rows as `d` has lanes. The loads move data between 128-bit
/// blocks, which leaves only the cheap shuffles within blocks.
template <class D>
HWY_INLINE void transpose_four_columns(D d, const float* x, int64_t x_stride, float* y,
                                       int64_t y_stride) {
  const auto r0 = load_quads(d, x, x_stride), r1 = load_quads(d, x + x_stride, x_stride);
  const auto r2 = load_quads(d, x + 2 * x_stride, x_stride);
  const auto r3 = load_quads(d, x + 3 * x_stride, x_stride);
  const auto even_left = hn::InterleaveLower(d, r0, r2), odd_left = hn::InterleaveLower(d, r1, r3);
  const auto even_right = hn::InterleaveUpper(d, r0, r2);
  const auto odd_right = hn::InterleaveUpper(d, r1, r3);
  hn::StoreU(hn::InterleaveLower(d, even_left, odd_left), d, y);
  hn::StoreU(hn::InterleaveUpper(d, even_left, odd_left), d, y + y_stride);
  hn::StoreU(hn::InterleaveLower(d, even_right, odd_right), d, y + 2 * y_stride);
  hn::StoreU(hn::InterleaveUpper(d, even_right, odd_right), d, y + 3 * y_stride);
}

/// For at least four rows and columns. Blocks at the edges overlap their neighbors.
template <class D>
void transpose_blocks(D d, int64_t rows, int64_t columns, const float* x, int64_t x_stride,
                      float* y, int64_t y_stride) {
  constexpr int64_t kRows = hn::MaxLanes(D());
  if constexpr (kRows > 4) {
    if (rows < kRows)
      return transpose_blocks(hn::Half<D>(), rows, columns, x, x_stride, y, y_stride);
  }
  const auto transpose_block = [&](int64_t i, int64_t j) KILN_SIMD_LAMBDA {
    const int64_t row = std::min(i, rows - kRows), column = std::min(j, columns - 4);
    transpose_four_columns(d, x + row * x_stride + column, x_stride, y + column * y_stride + row,
                           y_stride);
  };
  // Lines that lie a multiple of this apart share a few sets of the L1 cache, and evict each other
  // unless each is finished before the next is begun.
  constexpr int64_t kAliasing = 256;
  if (y_stride % kAliasing == 0 && x_stride % kAliasing != 0) {
    for (int64_t j = 0; j < columns; j += 4) {
      for (int64_t i = 0; i < rows; i += kRows) transpose_block(i, j);
    }
    return;
  }
  for (int64_t i = 0; i < rows; i += kRows) {
    for (int64_t j = 0; j < columns; j += 4) transpose_block(i, j);
  }
}

#endif

/// Splits dense pixels of two or three channels into planes. There are at least `kLanes`.
void split_channels(int64_t pixels, int64_t channels, const float* x, float* y, int64_t y_stride) {
  for (int64_t next = 0; next < pixels; next += kLanes) {
    const int64_t i = std::min(next, pixels - kLanes);
    Floats a, b, c;
    if (channels == 2) {
      hn::LoadInterleaved2(FloatTag(), x + 2 * i, a, b);
    } else {
      hn::LoadInterleaved3(FloatTag(), x + 3 * i, a, b, c);
      store(c, y + 2 * y_stride + i);
    }
    store(a, y + i);
    store(b, y + y_stride + i);
  }
}

/// The inverse of `split_channels`.
void merge_channels(int64_t pixels, int64_t channels, const float* x, int64_t x_stride, float* y) {
  for (int64_t next = 0; next < pixels; next += kLanes) {
    const int64_t i = std::min(next, pixels - kLanes);
    const Floats a = load(x + i), b = load(x + x_stride + i);
    if (channels == 2) {
      hn::StoreInterleaved2(a, b, FloatTag(), y + 2 * i);
    } else {
      hn::StoreInterleaved3(a, b, load(x + 2 * x_stride + i), FloatTag(), y + 3 * i);
    }
  }
}

void transpose_tile(int64_t rows, int64_t columns, const float* x, int64_t x_stride, float* y,
                    int64_t y_stride) {
#if HWY_TARGET != HWY_SCALAR
  if (rows >= 4 && columns >= 4) {
    return transpose_blocks(FloatTag(), rows, columns, x, x_stride, y, y_stride);
  }
#endif
  if ((columns == 2 || columns == 3) && x_stride == columns && rows >= kLanes) {
    return split_channels(rows, columns, x, y, y_stride);
  }
  if ((rows == 2 || rows == 3) && y_stride == rows && columns >= kLanes) {
    return merge_channels(columns, rows, x, x_stride, y);
  }
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      std::memcpy(y + column * y_stride + row, x + row * x_stride + column, sizeof(float));
    }
  }
}

}  // namespace
}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

void transpose_matrix(int64_t rows, int64_t columns, const float* x, int64_t x_stride, float* y,
                      int64_t y_stride) {
  KILN_DISPATCH(transpose_tile)(rows, columns, x, x_stride, y, y_stride);
}

}  // namespace kiln::cpu
#endif
