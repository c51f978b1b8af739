#pragma once

#include "base/workspace.h"
#include "kernels/cpu/conv.h"

namespace kiln::cpu {

/// A depthwise convolution with the convolutions that feed and follow it, as in an inverted
/// residual block. Each is described in full, but for the pointers and strides between stages.
///
/// The last output may not overlap the first input, even if that input is also its residual.
struct ConvChain {
  /// Optional. `kDirect`, of one group.
  const Conv* expand = nullptr;
  /// `kDepthwise`.
  const Conv* depthwise = nullptr;
  /// Optional. `kDirect`, of one group, 1x1, with no stride or padding.
  const Conv* project = nullptr;
};

/// Works a few lines at a time, so that the wide images between stages never leave the cache.
/// Where they are small it runs the stages in turn, so it is never worth avoiding. Gives the same
/// bits on any number of threads.
void convolve_chain(const ConvChain& chain, Workspace& workspace);

}  // namespace kiln::cpu
