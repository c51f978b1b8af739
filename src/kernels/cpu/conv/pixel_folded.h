#pragma once

#include <cstdint>

#include "common/base/workspace.h"
#include "kernels/cpu/conv/conv.h"

// A filter with few outputs leaves most of each vector idle. It is widened into one that computes
// several adjacent pixels as the channels of one, with a longer stride and a kernel that spans all
// their windows. The weights are those of the direct convolution with the wider filter.

namespace kiln::cpu {

/// The multiply-adds that one output pixel costs, idle lanes included, when `factor` are merged.
double widened_cost(const ConvFilter& filter, int64_t factor);

/// How many pixels are merged. It is part of the format of the weights, so neither it nor the cost
/// that it comes from may be tuned.
int64_t widening_factor(const ConvFilter& filter);

int64_t packed_widened_size(const ConvFilter& filter);
void pack_widened(const ConvFilter& filter, const float* weights, FilterStrides strides,
                  float* packed);
void convolve_widened(const Conv& conv, Workspace& workspace);

}  // namespace kiln::cpu
