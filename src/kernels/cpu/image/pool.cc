#include "kernels/cpu/image/pool.h"

#include <algorithm>

#include "kernels/cpu/simd/axis_view.h"
#include "kernels/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/image/pool.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/fold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

/// Where the cells of a window lie, in elements.
struct PoolWindow {
  int64_t rows;
  int64_t columns;
  int64_t first_row;
  int64_t row_step;
  int64_t ring_size;  ///< The offsets of rows wrap around at this.
  int64_t column_step;
  float factor;  ///< Applied to the result.
};

/// Pools `kVectors` vectors, which lie `x_step` apart in the input and `y_step` in the output.
template <class Fold, int kVectors>
HWY_INLINE void pool_vectors(const PoolWindow& window, const float* x, int64_t x_step, float* y,
                             int64_t y_step, auto part) {
  Floats totals[kVectors];
  for (Floats& total : totals) total = splat(Fold::kIdentity);
  for (int64_t row = 0, offset = window.first_row; row < window.rows; ++row) {
    const float* cell = x + offset;
    for (int64_t column = 0; column < window.columns; ++column, cell += window.column_step) {
      for (int i = 0; i < kVectors; ++i) {
        totals[i] = Fold::combine(totals[i], part.load(cell + i * x_step));
      }
    }
    offset += window.row_step;
    if (offset >= window.ring_size) offset -= window.ring_size;
  }
  for (int i = 0; i < kVectors; ++i) {
    if constexpr (std::is_same_v<Fold, SumFold>)
      totals[i] = hn::Mul(totals[i], splat(window.factor));
    part.store(totals[i], y + i * y_step);
  }
}

/// Computes the pixels [begin, end) of a line. `y` is for the first of them.
template <class Fold>
void pool_pixels(const PoolParams p, const PoolInput input, int64_t line, int64_t begin,
                 int64_t end, float* y) {
  constexpr int kVectors = 4;
  const bool counts_padding = p.kind == PoolKind::kAverageWithPadding;
  const int64_t channels = p.channels, row_size = p.width.input * input.pixel_stride;
  const int64_t window_step = p.width.stride * input.pixel_stride;
  const PoolTaps down = find_taps(p.height, line, counts_padding);
  PoolWindow window = {.rows = down.inside,
                       .first_row = down.first % std::max<int64_t>(input.lines, 1) * row_size,
                       .row_step = p.height.dilation * row_size,
                       .ring_size = input.lines * row_size,
                       .column_step = p.width.dilation * input.pixel_stride};
  // The most that the first of `kVectors` windows may start at, for all to end in the input.
  const int64_t last_start =
      p.width.input - 1 - (p.width.window - 1) * p.width.dilation - (kVectors - 1) * p.width.stride;

  for (int64_t column = begin; column < end;) {
    const PoolTaps across = find_taps(p.width, column, counts_padding);
    const float* corner = input.data + across.first * input.pixel_stride;
    window.columns = across.inside;
    if constexpr (std::is_same_v<Fold, SumFold>)
      window.factor = 1.0f / (down.counted * across.counted);
    if (across.inside == p.width.window && across.first <= last_start && column + kVectors <= end) {
      // Whole windows are all alike, so neighbors are pooled together.
      for (int64_t start = across.first; start <= last_start && column + kVectors <= end;
           start += kVectors * p.width.stride) {
        for_each_vector(channels, [&](int64_t c, auto part) KILN_SIMD_LAMBDA {
          pool_vectors<Fold, kVectors>(window, corner + c, window_step, y + c, channels, part);
        });
        column += kVectors, corner += kVectors * window_step, y += kVectors * channels;
      }
      continue;
    }
    int64_t c = 0;
    for (; c + kVectors * kLanes <= channels; c += kVectors * kLanes) {
      pool_vectors<Fold, kVectors>(window, corner + c, kLanes, y + c, kLanes, WholeVector());
    }
    for_each_vector(channels - c, [&](int64_t i, auto part) KILN_SIMD_LAMBDA {
      pool_vectors<Fold, 1>(window, corner + c + i, 0, y + c + i, 0, part);
    });
    ++column, y += channels;
  }
}

void pool_piece(const PoolParams& p, const PoolInput& input, int64_t line, int64_t begin,
                int64_t end, float* y) {
  (p.kind == PoolKind::kMax ? pool_pixels<MaxFold> : pool_pixels<SumFold>)(p, input, line, begin,
                                                                           end, y);
}

}  // namespace
}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

void pool(const PoolParams& params, const float* x, float* y, Workspace& workspace) {
  const auto kernel = KILN_DISPATCH(pool_piece);
  const int64_t width = params.width.output, height = params.height.output;
  const int64_t channels = params.channels;
  const int64_t image_size = params.height.input * params.width.input * channels;
  const auto pool_range = [&](int64_t begin, int64_t end) {
    for (int64_t count = 0; begin < end; begin += count) {
      const int64_t line = begin / width, first = begin % width;
      count = std::min(width - first, end - begin);
      kernel(params, {x + line / height * image_size, params.height.input, channels}, line % height,
             first, first + count, y + begin * channels);
    }
  };
  for_row_ranges(params.batch * height * width,
                 channels * params.height.window * params.width.window, workspace, pool_range);
}

void pool_line(const PoolParams& params, const PoolInput& input, int64_t line, float* y) {
  KILN_DISPATCH(pool_piece)(params, input, line, 0, params.width.output, y);
}

}  // namespace kiln::cpu
#endif
