#pragma once

#include <cstdint>

#include "common/base/workspace.h"
#include "kernels/cpu/conv/conv.h"

// A filter with few outputs leaves most of each vector idle. Neighboring pixels are folded into one
// that computes several adjacent pixels as the channels of one, with a longer stride and a kernel
// that spans all their windows. The weights are those of the direct convolution with the wider
// filter.

namespace kiln::cpu {

/// The multiply-adds that one output pixel costs, idle lanes included, when `factor` are merged.
double pixel_folded_cost(const ConvFilter& filter, int64_t factor);

/// How many pixels are merged. It is part of the format of the weights, so neither it nor the cost
/// that it comes from may be tuned.
int64_t folding_factor(const ConvFilter& filter);

int64_t packed_pixel_folded_size(const ConvFilter& filter);
void pack_pixel_folded(const ConvFilter& filter, const float* weights, FilterStrides strides,
                       float* packed);
void convolve_pixel_folded(const ConvParams& conv, Workspace& workspace);

}  // namespace kiln::cpu
