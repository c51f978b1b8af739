#pragma once

#include <cstddef>
#include <span>

#include "common/base/workspace.h"
#include "kernels/cpu/conv/conv.h"
#include "kernels/cpu/image/pool.h"

namespace kiln::cpu {

/// Convolutions that each feed the next, as in an inverted residual block, and perhaps a pool
/// behind them. Each is described in full, but for the pointers and strides between stages.
///
/// The last output may not overlap the first input, even if that input is also its residual.
struct ConvChainParams {
  static constexpr size_t kMaxConvs = 8;

  /// Each is flat, and `kDepthwise` with groups of one channel, or direct and of one group. All but
  /// the first of the latter kind are 1x1, with no stride or padding.
  std::span<const ConvParams> convs;
  /// Optional. Its dense result takes the place of the last convolution's.
  const PoolParams* pool = nullptr;
};

/// Works a few lines at a time, so that the images between stages never leave the cache. Where they
/// are small it runs the stages in turn. Gives the same bits on any number of threads.
void convolve_chain(const ConvChainParams& chain, Workspace& workspace);

}  // namespace kiln::cpu
