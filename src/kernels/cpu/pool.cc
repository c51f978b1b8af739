#include "kernels/cpu/pool.h"

#include <algorithm>

#include "kernels/cpu/axis_view.h"
#include "kernels/cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/pool.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/fold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

/// The cells of one window along one axis.
struct Taps {
  int64_t first;    ///< The position of the first that lies in the input.
  int64_t inside;   ///< How many lie in the input.
  int64_t counted;  ///< How many an average divides by.
};

HWY_INLINE Taps find_taps(const PoolAxis& axis, int64_t output, bool count_include_pad) {
  const int64_t start = output * axis.stride - axis.pad_begin;
  const auto cells_before = [&](int64_t position) -> int64_t {
    if (position <= start) return 0;
    if (position > start + (axis.window - 1) * axis.dilation) return axis.window;
    return axis.dilation == 1 ? position - start : ceil_div(position - start, axis.dilation);
  };
  const int64_t skipped = cells_before(0), inside = cells_before(axis.input) - skipped;
  return {inside > 0 ? start + skipped * axis.dilation : 0, inside,
          count_include_pad ? cells_before(axis.input + axis.pad_end) : inside};
}

struct Window {
  int64_t rows;
  int64_t columns;
  int64_t row_step;
  int64_t column_step;
  float factor;  ///< Applied to the result.
};

template <class Fold, int kVectors>
HWY_INLINE void pool_channels(const Window& window, const float* x, float* y, auto part) {
  Floats totals[kVectors];
  for (Floats& total : totals) total = splat(Fold::kIdentity);
  for (int64_t row = 0; row < window.rows; ++row) {
    for (int64_t column = 0; column < window.columns; ++column) {
      const float* cell = x + row * window.row_step + column * window.column_step;
      for (int i = 0; i < kVectors; ++i) {
        totals[i] = Fold::combine(totals[i], part.load(cell + i * kLanes));
      }
    }
  }
  for (int i = 0; i < kVectors; ++i) {
    part.store(hn::Mul(totals[i], splat(window.factor)), y + i * kLanes);
  }
}

/// Computes the output pixels [begin, end) of the whole batch.
template <class Fold>
void pool_pixels(const PoolParams p, int64_t begin, int64_t end, const float* x, float* y) {
  constexpr int kVectors = 4;
  const int64_t channels = p.channels, row_size = p.width.input * channels;
  y += begin * channels;
  while (begin < end) {
    const int64_t line = begin / p.width.output, first = begin % p.width.output;
    const int64_t count = std::min(p.width.output - first, end - begin);
    const Taps down = find_taps(p.height, line % p.height.output, p.count_include_pad);
    const float* top = x + (line / p.height.output * p.height.input + down.first) * row_size;
    for (int64_t column = first; column < first + count; ++column, y += channels) {
      const Taps across = find_taps(p.width, column, p.count_include_pad);
      const float* corner = top + across.first * channels;
      const Window window = {
          down.inside, across.inside, p.height.dilation * row_size, p.width.dilation * channels,
          std::is_same_v<Fold, SumFold> ? 1.0f / (down.counted * across.counted) : 1.0f};
      int64_t c = 0;
      for (; c + kVectors * kLanes <= channels; c += kVectors * kLanes) {
        pool_channels<Fold, kVectors>(window, corner + c, y + c, WholeVector());
      }
      for_each_vector(channels - c, [&](int64_t i, auto part) KILN_SIMD_LAMBDA {
        pool_channels<Fold, 1>(window, corner + c + i, y + c + i, part);
      });
    }
    begin += count;
  }
}

void run_pool(bool average, const PoolParams& p, const float* x, float* y, Workspace& workspace) {
  const auto kernel = average ? pool_pixels<SumFold> : pool_pixels<MaxFold>;
  for_row_ranges(p.batch * p.height.output * p.width.output,
                 p.channels * p.height.window * p.width.window, workspace,
                 [&](int64_t begin, int64_t end) { kernel(p, begin, end, x, y); });
}

}  // namespace
}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

void max_pool(const PoolParams& params, const float* x, float* y, Workspace& workspace) {
  KILN_DISPATCH(run_pool)(false, params, x, y, workspace);
}

void average_pool(const PoolParams& params, const float* x, float* y, Workspace& workspace) {
  KILN_DISPATCH(run_pool)(true, params, x, y, workspace);
}

}  // namespace kiln::cpu
#endif
