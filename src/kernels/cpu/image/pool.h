#pragma once

#include <cstdint>

#include "common/base/workspace.h"

namespace kiln::cpu {

/// How windows move along one axis. The last ones may overhang `pad_end`.
struct PoolAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t window = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_begin = 0;
  int64_t pad_end = 0;
};

/// The cells of one window along one axis.
struct PoolTaps {
  int64_t first;    ///< The position of the first that lies in the input.
  int64_t inside;   ///< How many lie in the input.
  int64_t counted;  ///< How many an average divides by.
};

inline PoolTaps find_taps(const PoolAxis& axis, int64_t output, bool count_include_pad) {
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

enum class PoolKind : uint8_t {
  kMax,                 ///< Propagates NaN. A window with no input in it gives -inf.
  kAverage,             ///< A window with nothing to count gives NaN.
  kAverageWithPadding,  ///< Counts padding, but never cells beyond it.
};

/// For dense [batch, height, width, channels] tensors.
struct PoolParams {
  int64_t batch = 1;
  int64_t channels = 1;
  PoolAxis height;
  PoolAxis width;
  PoolKind kind = PoolKind::kMax;
};

void pool(const PoolParams& params, const float* x, float* y, Workspace& workspace);

/// One image, whose line `i` is at line `i % lines` of `data`, which may thus be a ring.
struct PoolInput {
  const float* data = nullptr;
  int64_t lines = 0;
  int64_t pixel_stride = 0;
};

/// Writes one dense line of the output to `y`, on the calling thread.
void pool_line(const PoolParams& params, const PoolInput& input, int64_t line, float* y);

}  // namespace kiln::cpu
