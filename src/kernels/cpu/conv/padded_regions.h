#pragma once

#include "common/base/workspace.h"
#include "kernels/cpu/conv/conv.h"

// Direct convolution that leaves out the taps in the padding, which are most of them when a
// dilation is near the image's size. The output is cut into regions whose pixels all keep the same
// taps.

namespace kiln::cpu {

/// Whether it saves enough over `convolve_direct`, whose weights it reads.
bool gains_from_regions(const ConvParams& conv);

void convolve_by_regions(const ConvParams& conv, Workspace& workspace);

}  // namespace kiln::cpu
