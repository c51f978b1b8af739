#pragma once

#include <cstdint>

#include "base/workspace.h"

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

/// For dense [batch, height, width, channels] tensors.
struct PoolParams {
  int64_t batch = 1;
  int64_t channels = 1;
  PoolAxis height;
  PoolAxis width;
  /// Whether an average counts padding. It never counts cells beyond the padding.
  bool count_include_pad = false;
};

/// Propagates NaN. A window with no input in it gives -inf.
void max_pool(const PoolParams& params, const float* x, float* y, Workspace& workspace);

/// A window with nothing to count gives NaN.
void average_pool(const PoolParams& params, const float* x, float* y, Workspace& workspace);

}  // namespace kiln::cpu
