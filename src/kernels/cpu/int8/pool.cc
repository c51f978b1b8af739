#include "kernels/cpu/int8/pool.h"

#include <algorithm>
#include <cstring>

#include "common/base/error.h"
#include "common/base/integer.h"
#include "kernels/cpu/gemm/block_grid.h"
#include "kernels/cpu/simd/axis_view.h"

// Plain loops: with sixteen bytes to the narrowest vector, these take little time on any processor.

namespace kiln::cpu {
namespace {

/// Where the taps of one window lie in the input, as every `axis.dilation`th place of a range.
IndexRange taps_inside(const PoolAxis& axis, int64_t output) {
  int64_t first = output * axis.stride - axis.pad_begin;
  const int64_t end = std::min(first + (axis.window - 1) * axis.dilation + 1, axis.input);
  while (first < 0) first += axis.dilation;
  return {first, end};
}

/// `to` becomes the maximum of the cells under one window. A cell is `count` bytes.
void max_along(const PoolAxis& axis, int64_t output, const uint8_t* from, int64_t count,
               uint8_t* __restrict to) {
  std::fill_n(to, count, 0);
  const IndexRange taps = taps_inside(axis, output);
  for (int64_t position = taps.begin; position < taps.end; position += axis.dilation) {
    const uint8_t* cell = from + position * count;
    for (int64_t i = 0; i < count; ++i) to[i] = std::max(to[i], cell[i]);
  }
}

/// A pixel is too short to repay a general loop, so it is taken a vector at a time. The last may
/// overlap the one before.
void max_across(const PoolAxis axis, const uint8_t* line, int64_t channels, uint8_t* to) {
  using Piece [[gnu::vector_size(16)]] = uint8_t;
  constexpr int64_t kPiece = sizeof(Piece);
  for (int64_t i = 0; i < axis.output; ++i, to += channels) {
    if (channels < kPiece) {
      max_along(axis, i, line, channels, to);
      continue;
    }
    const IndexRange taps = taps_inside(axis, i);
    for (int64_t done = 0; done < channels; done += kPiece) {
      const int64_t first = std::min(done, channels - kPiece);
      Piece best = {}, cell;
      for (int64_t position = taps.begin; position < taps.end; position += axis.dilation) {
        std::memcpy(&cell, line + position * channels + first, kPiece);
        best = best > cell ? best : cell;
      }
      std::memcpy(to + first, &best, kPiece);
    }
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
      max_across(params.width, merged[worker], channels, y + line * params.width.output * channels);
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
