#include "kernels/cpu/int8/pool.h"

#include <algorithm>

#include "common/base/error.h"
#include "common/base/integer.h"
#include "kernels/cpu/simd/axis_view.h"

// Plain loops: with sixteen bytes to the narrowest vector, these take little time on any processor.

namespace kiln::cpu {
namespace {

/// `to` becomes the maximum of the cells under one window. A cell is `count` bytes.
void max_along(const PoolAxis& axis, int64_t output, const uint8_t* from, int64_t count,
               uint8_t* __restrict to) {
  std::fill_n(to, count, 0);
  for (int64_t tap = 0; tap < axis.window; ++tap) {
    const int64_t position = output * axis.stride - axis.pad_begin + tap * axis.dilation;
    if (position < 0 || position >= axis.input) continue;
    const uint8_t* cell = from + position * count;
    for (int64_t i = 0; i < count; ++i) to[i] = std::max(to[i], cell[i]);
  }
}

}  // namespace

void max_pool_bytes(const PoolParams& params, const uint8_t* x, uint8_t* y, Workspace& workspace) {
  // About two microseconds' worth.
  constexpr int64_t kGrainBytes = 32 * 1024;
  KILN_ASSERT(params.kind == PoolKind::kMax);
  const int64_t channels = params.channels, line_size = params.width.input * channels;
  const PerWorker<uint8_t> merged = workspace.scratch_per_worker<uint8_t>(line_size);
  const auto pool_lines = [&](int64_t begin, int64_t end, int worker) {
    for (int64_t line = begin; line < end; ++line) {
      const uint8_t* image = x + line / params.height.output * params.height.input * line_size;
      max_along(params.height, line % params.height.output, image, line_size, merged[worker]);
      for (int64_t i = 0; i < params.width.output; ++i) {
        max_along(params.width, i, merged[worker], channels,
                  y + (line * params.width.output + i) * channels);
      }
    }
  };
  workspace.parallel_ranges(params.batch * params.height.output,
                            ceil_div(kGrainBytes, line_size * params.height.window + 1),
                            pool_lines);
}

void quantized_global_average_pool(const uint8_t* x, int64_t batch, int64_t pixels,
                                   int64_t channels, ActivationScale scale, float* y,
                                   Workspace& workspace) {
  // So many bytes add up within 16 bits.
  constexpr int64_t kPixelsAtOnce = 256;
  const AxisView view = {batch, pixels, channels};
  for_each_strip(view, workspace, [&](AxisStrip strip) {
    const uint8_t* pixel = x + strip.offset(view);
    int64_t totals[AxisStrip::kMaxColumns] = {};
    for (int64_t left = pixels; left > 0; left -= kPixelsAtOnce) {
      uint16_t sums[AxisStrip::kMaxColumns] = {};
      for (int64_t i = 0; i < std::min(left, kPixelsAtOnce); ++i, pixel += channels) {
        for (int64_t c = 0; c < strip.columns; ++c) sums[c] += pixel[c];
      }
      for (int64_t c = 0; c < strip.columns; ++c) totals[c] += sums[c];
    }
    float* means = y + strip.outer * channels + strip.first_column;
    const float factor = scale.scale / pixels;
    for (int64_t c = 0; c < strip.columns; ++c) {
      means[c] = static_cast<float>(totals[c] - pixels * scale.zero_point) * factor;
    }
  });
}

}  // namespace kiln::cpu
