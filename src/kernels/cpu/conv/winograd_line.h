#pragma once

#include <cstdint>

#include "common/base/workspace.h"
#include "kernels/cpu/conv/conv.h"

// Winograd's convolution along one axis, as `LineScheme` describes it. It about halves the
// multiplications of nearly any filter: long, dilated, strided, grouped, or of one to three axes.
// The weights are a packed matrix for each group and sample point, in that order.

namespace kiln::cpu {

bool is_line_winograd(ConvAlgorithm algorithm);
bool supports_line_winograd(const ConvFilter& filter, ConvAlgorithm algorithm);

int64_t line_winograd_tiles(const ConvFilter& filter, ConvAlgorithm algorithm, Extent output);

int64_t packed_line_winograd_size(const ConvFilter& filter, ConvAlgorithm algorithm);
void pack_line_winograd(const ConvFilter& filter, ConvAlgorithm algorithm, const float* weights,
                        FilterStrides strides, float* packed);
/// Recovers the filter, to within its rounding, in the direct format.
void unpack_line_winograd(const ConvFilter& filter, ConvAlgorithm algorithm, const float* packed,
                          float* direct);

void convolve_line_winograd(const ConvParams& conv, Workspace& workspace);

}  // namespace kiln::cpu
