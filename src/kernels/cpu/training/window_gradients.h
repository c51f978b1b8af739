#pragma once

#include <cstdint>

#include "common/base/workspace.h"
#include "kernels/cpu/image/pool.h"

// Images are dense [batch, height, width, channels]. Any number of threads gives the same bits.

namespace kiln::cpu {

/// Windows over `x`, each of which gave one pixel of the result that `gradient` belongs to.
struct WindowedImages {
  int64_t batch = 1;
  int64_t channels = 1;
  PoolAxis height;
  PoolAxis width;
  const float* x = nullptr;
  const float* gradient = nullptr;
};

/// The gradient of a convolution's filter, as [output channels, height, width, channels / groups].
void conv_filter_gradient(const WindowedImages& images, int64_t output_channels, int64_t groups,
                          float* result, Workspace& workspace);

/// The gradient of `x` under pooling by maximum, where the first wins a tie, or else by sum.
void pool_gradient(const WindowedImages& images, bool is_max, float* result, Workspace& workspace);

}  // namespace kiln::cpu
