#pragma once

#include <cstdint>

#include "common/base/workspace.h"
#include "kernels/cpu/conv/conv.h"

// Winograd's convolution for 3x3 kernels: tiles of the input are transformed to 16 or 36 sample
// points, multiplied by a matrix for each point, and transformed back. The weights are those
// matrices, one for each point and group. A volume's planes are transformed apart, so the rows of a
// matrix are [z][input channel].

namespace kiln::cpu {

/// The number of sample points.
int64_t winograd_points(ConvAlgorithm algorithm);
int64_t winograd_tiles(ConvAlgorithm algorithm, Extent output);

int64_t packed_winograd_size(const ConvFilter& filter, ConvAlgorithm algorithm);
void pack_winograd(const ConvFilter& filter, ConvAlgorithm algorithm, const float* weights,
                   FilterStrides strides, float* packed);
void convolve_winograd(const ConvParams& conv, Workspace& workspace);

}  // namespace kiln::cpu
