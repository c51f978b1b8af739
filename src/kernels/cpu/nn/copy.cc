#include "kernels/cpu/nn/copy.h"

#include <algorithm>
#include <cstring>

#include "kernels/cpu/nn/parallel_loops.h"
#include "kernels/cpu/nn/transpose.h"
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
  if (step == 0) {
    for (const Floats value = splat(*x); i + kLanes <= count; i += kLanes) store(value, y + i);
  }
  // Each turn also reads up to the element after the last that it takes, so one more must follow.
  for (; step == 2 && i + kLanes < count; i += kLanes) store(load_evens(x + 2 * i), y + i);
  for (; step == 4 && i + kLanes < count; i += kLanes) {
    Floats a, b, c, d;
    hn::LoadInterleaved4(FloatTag(), x + 4 * i, a, b, c, d);
    store(a, y + i);
  }
  for (; i < count; ++i) std::memcpy(y + i, x + i * step, sizeof(float));
}

/// For rows of `kPiece` to twice that many floats: two pieces that overlap are quicker than a mask.
template <int kPiece>
void copy_short_rows(int64_t rows, int64_t columns, const float* x, int64_t x_stride, float* y,
                     int64_t y_stride) {
  const int64_t rest = columns - kPiece;
  for (int64_t row = 0; row < rows; ++row) {
    std::memcpy(y + row * y_stride, x + row * x_stride, kPiece * sizeof(float));
    if (rest > 0)
      std::memcpy(y + row * y_stride + rest, x + row * x_stride + rest, kPiece * sizeof(float));
  }
}

void copy_rows(int64_t rows, int64_t columns, const float* x, MatrixStrides strides, float* y,
               int64_t y_stride) {
  if (strides.column == 1 && columns >= 2 && columns < 16) {
    const auto copy = columns < 4   ? copy_short_rows<2>
                      : columns < 8 ? copy_short_rows<4>
                                    : copy_short_rows<8>;
    return copy(rows, columns, x, strides.row, y, y_stride);
  }
  for (int64_t row = 0; row < rows; ++row) {
    copy_row(columns, x + row * strides.row, strides.column, y + row * y_stride);
  }
}

/// Splits the dense pixels of a color image into three planes.
void split_colors(int64_t pixels, const uint8_t* x, uint8_t* y, int64_t y_stride) {
  const hn::ScalableTag<uint8_t> bytes;
  const auto lanes = static_cast<int64_t>(hn::Lanes(bytes));
  int64_t i = 0;
  for (; i + lanes <= pixels; i += lanes) {
    hn::Vec<decltype(bytes)> a, b, c;
    hn::LoadInterleaved3(bytes, x + 3 * i, a, b, c);
    hn::StoreU(a, bytes, y + i);
    hn::StoreU(b, bytes, y + y_stride + i);
    hn::StoreU(c, bytes, y + 2 * y_stride + i);
  }
  for (; i < pixels; ++i) {
    for (int64_t color = 0; color < 3; ++color) y[color * y_stride + i] = x[3 * i + color];
  }
}

}  // namespace
}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {
namespace {

using Loop = LoopNest::Loop;

/// Copies one tile. `transposes` says that the source is contiguous along its rows.
void copy_tile(Loop rows, Loop columns, bool transposes, DType dtype, std::byte* to,
               const std::byte* from) {
  const size_t size = element_size(dtype);
  if (size == sizeof(float) && columns.strides[0] == 1) {
    const auto* x = reinterpret_cast<const float*>(from);
    auto* y = reinterpret_cast<float*>(to);
    if (transposes) {
      return transpose_matrix(columns.count, rows.count, x, columns.strides[1], y, rows.strides[0]);
    }
    return KILN_DISPATCH(copy_rows)(rows.count, columns.count, x,
                                    {rows.strides[1], columns.strides[1]}, y, rows.strides[0]);
  }
  // Runs of narrow elements move as floats, if they line up as those do.
  const int64_t per_float = size < sizeof(float) ? sizeof(float) / size : 0;
  if (per_float > 0 && columns.strides[0] == 1 && columns.strides[1] == 1 &&
      (columns.count | rows.strides[0] | rows.strides[1]) % per_float == 0 &&
      (reinterpret_cast<uintptr_t>(to) | reinterpret_cast<uintptr_t>(from)) % sizeof(float) == 0) {
    return KILN_DISPATCH(copy_rows)(rows.count, columns.count / per_float,
                                    reinterpret_cast<const float*>(from),
                                    {rows.strides[1] / per_float, 1}, reinterpret_cast<float*>(to),
                                    rows.strides[0] / per_float);
  }
  if (size == 1 && transposes && rows.count == 3 && columns.strides[1] == 3) {
    return KILN_DISPATCH(split_colors)(columns.count, reinterpret_cast<const uint8_t*>(from),
                                       reinterpret_cast<uint8_t*>(to), rows.strides[0]);
  }
  LoopNest tile;
  tile.add(rows.count, rows.strides);
  tile.add(columns.count, columns.strides);
  portable::copy_strided(tile, dtype, to, from);
}

}  // namespace

void copy_strided(LoopNest loops, DType dtype, void* target, const void* source,
                  Workspace& workspace) {
  // A tile of the source and one of the target fit in a 32 KB L1 cache together.
  constexpr int64_t kSide = 64, kArea = 4096;
  if (std::ranges::count(loops.loops(), 0, &Loop::count) > 0) return;
  Loop columns = loops.take_innermost();
  if (columns.count == 1) columns.strides = {1, 1};
  const std::span<const Loop> outer = loops.loops();
  const auto contiguous = std::ranges::find_if(outer, [&](const Loop& loop) {
    return loop.strides[1] == 1 && (loop.count >= 4 || loop.count == columns.strides[1]);
  });
  const bool transposes =
      columns.strides[0] == 1 && columns.strides[1] > 1 && contiguous != outer.end();
  const Loop rows = transposes ? loops.take(contiguous - outer.begin()) : loops.take_innermost();

  const auto side = [](int64_t other) { return other < 16 ? kArea / 4 : kSide; };
  const int64_t width = std::min(columns.count, transposes ? side(rows.count) : kArea);
  const int64_t height = std::min(rows.count, transposes ? side(columns.count) : kArea / width);
  // The last two offsets count a tile's first row and column.
  const Loop down = {ceil_div(rows.count, height),
                     {height * rows.strides[0], height * rows.strides[1], height, 0}};
  const Loop across = {ceil_div(columns.count, width),
                       {width * columns.strides[0], width * columns.strides[1], 0, width}};
  // Workers share the longer side, which is the pixels in a change of layout.
  const bool is_wide = transposes && across.count > down.count;
  for (const Loop& loop : {is_wide ? across : down, is_wide ? down : across}) {
    loops.add(loop.count, loop.strides);
  }
  const auto size = static_cast<int64_t>(element_size(dtype));
  for_each_turn(loops, height * width, workspace, [&](const LoopNest::Offsets& at) {
    copy_tile({std::min(height, rows.count - at[2]), rows.strides},
              {std::min(width, columns.count - at[3]), columns.strides}, transposes, dtype,
              static_cast<std::byte*>(target) + at[0] * size,
              static_cast<const std::byte*>(source) + at[1] * size);
  });
}

void copy_matrix(int64_t rows, int64_t columns, const float* x, MatrixStrides strides, float* y,
                 int64_t y_stride, Workspace& workspace) {
  LoopNest loops;
  loops.add(rows, {y_stride, strides.row});
  loops.add(columns, {1, strides.column});
  copy_strided(loops, DType::kFloat32, y, x, workspace);
}

void transpose(const TensorView& x, IntsView permutation, void* y, Workspace& workspace) {
  const Extents own = row_major_strides(x.shape);
  Extents shape, strides;
  for (const int64_t axis : permutation) shape.push_back(x.dim(axis)), strides.push_back(own[axis]);
  copy_strided({shape, {row_major_strides(shape), strides}}, x.dtype, y, x.data, workspace);
}

}  // namespace kiln::cpu
#endif
