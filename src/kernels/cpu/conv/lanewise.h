#pragma once

#include "common/base/workspace.h"
#include "kernels/cpu/conv/conv.h"

namespace kiln::cpu {

/// Runs any `kDepthwise` convolution, with each output channel in a lane of its own. It first
/// copies a panel's inputs into the lanes that read them, so it suits large or dilated kernels,
/// volumes, and groups of a few channels, where that copy is used many times.
void convolve_lanewise(const ConvParams& conv, Workspace& workspace);

}  // namespace kiln::cpu
