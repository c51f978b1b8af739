#include "kernels/cpu/nn/transpose.h"

#include <algorithm>
#include <cstring>

#include "kernels/cpu/simd/axis_view.h"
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
  for (int64_t i = 0; i < rows; i += kRows) {
    const int64_t row = std::min(i, rows - kRows);
    for (int64_t j = 0; j < columns; j += 4) {
      const int64_t column = std::min(j, columns - 4);
      transpose_four_columns(d, x + row * x_stride + column, x_stride, y + column * y_stride + row,
                             y_stride);
    }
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

namespace {

struct TransposeAxis {
  int64_t size;
  int64_t x_stride;
  int64_t y_stride;
};

/// Nested loops over both tensors, innermost first.
struct Loops {
  int count = 0;
  TransposeAxis axes[kMaxTransposeRank];

  /// Calls `body(index, x_offset, y_offset)` in parallel for each combination of indices. A call
  /// moves about `elements`.
  template <class Body>
  void run(int64_t elements, Workspace& workspace, const Body& body) const {
    int64_t total = 1;
    for (int i = 0; i < count; ++i) total *= axes[i].size;
    for_row_ranges(total, elements, workspace, [&](int64_t begin, int64_t end) {
      int64_t index[kMaxTransposeRank] = {}, from = 0, to = 0;
      for (int64_t i = 0, rest = begin; rest != 0; rest /= axes[i++].size) {
        index[i] = rest % axes[i].size;
        from += index[i] * axes[i].x_stride, to += index[i] * axes[i].y_stride;
      }
      for (; begin < end; ++begin) {
        body(index, from, to);
        for (int i = 0; i < count; ++i) {
          from += axes[i].x_stride, to += axes[i].y_stride;
          if (++index[i] < axes[i].size) break;
          from -= index[i] * axes[i].x_stride, to -= index[i] * axes[i].y_stride;
          index[i] = 0;
        }
      }
    });
  }

  TransposeAxis remove(int position) {
    const TransposeAxis axis = axes[position];
    std::copy(axes + position + 1, axes + count--, axes + position);
    return axis;
  }
};

/// The output's axes, less those of size 1, and merged where they are neighbors in the input too.
Loops merged_axes(std::span<const int64_t> shape, std::span<const int64_t> permutation) {
  const int rank = shape.size();
  int64_t x_strides[kMaxTransposeRank];
  for (int64_t i = rank - 1, stride = 1; i >= 0; stride *= shape[i--]) x_strides[i] = stride;
  Loops loops;
  int64_t y_stride = 1;
  for (int i = rank - 1; i >= 0; --i) {
    const TransposeAxis axis = {shape[permutation[i]], x_strides[permutation[i]], y_stride};
    y_stride *= axis.size;
    if (axis.size == 1) continue;
    TransposeAxis* inner = loops.count > 0 ? &loops.axes[loops.count - 1] : nullptr;
    if (inner && inner->x_stride * inner->size == axis.x_stride) {
      inner->size *= axis.size;
    } else {
      loops.axes[loops.count++] = axis;
    }
  }
  return loops;
}

/// For when the innermost axes of the input and the output differ.
void transpose_in_tiles(Loops loops, const float* x, float* y, Workspace& workspace) {
  // A tile of the input and one of the output fit in a 32 KB L1 cache together.
  constexpr int64_t kSide = 64, kArea = 4096;
  const TransposeAxis rows = loops.remove(0);
  int position = 0;
  while (loops.axes[position].x_stride != 1) ++position;
  const TransposeAxis columns = loops.remove(position);

  const auto side = [](int64_t other) { return other < 16 ? kArea / 4 : kSide; };
  const int64_t height = std::min(rows.size, side(columns.size));
  const int64_t width = std::min(columns.size, side(rows.size));
  const int64_t down = ceil_div(rows.size, height), across = ceil_div(columns.size, width);
  // Workers share the longer side, which is the pixels in a change of layout.
  const int row_loop = down < across ? 0 : 1, column_loop = 1 - row_loop;
  Loops tiles = {.count = loops.count + 2};
  tiles.axes[row_loop] = {down, height * rows.x_stride, height};
  tiles.axes[column_loop] = {across, width, width * columns.y_stride};
  std::copy_n(loops.axes, loops.count, tiles.axes + 2);

  const auto kernel = KILN_DISPATCH(transpose_tile);
  tiles.run(height * width, workspace, [&](const int64_t* index, int64_t from, int64_t to) {
    kernel(std::min(height, rows.size - index[row_loop] * height),
           std::min(width, columns.size - index[column_loop] * width), x + from, rows.x_stride,
           y + to, columns.y_stride);
  });
}

}  // namespace

void transpose(std::span<const int64_t> shape, std::span<const int64_t> permutation, const void* x,
               void* y, Workspace& workspace) {
  KILN_ASSERT(shape.size() == permutation.size() && shape.size() <= kMaxTransposeRank);
  if (std::find(shape.begin(), shape.end(), 0) != shape.end()) return;
  const auto* input = static_cast<const float*>(x);
  auto* output = static_cast<float*>(y);
  Loops loops = merged_axes(shape, permutation);
  if (loops.count > 0 && loops.axes[0].x_stride != 1) {
    return transpose_in_tiles(loops, input, output, workspace);
  }
  const int64_t run = loops.count > 0 ? loops.remove(0).size : 1;
  loops.run(run, workspace, [&](const int64_t*, int64_t from, int64_t to) {
    std::memcpy(output + to, input + from, run * sizeof(float));
  });
}

void transpose_matrix(int64_t rows, int64_t columns, const float* x, int64_t x_stride, float* y,
                      int64_t y_stride) {
  KILN_DISPATCH(transpose_tile)(rows, columns, x, x_stride, y, y_stride);
}

}  // namespace kiln::cpu
#endif
