#pragma once

#include "common/base/workspace.h"
#include "kernels/cpu/int8/conv.h"

// Winograd's F(4x4, 3x3) in integers, with a quarter of the multiplications, each in 16 bits. Its
// sums are exactly those of the direct method, and it transforms the same packed weights as it
// goes. So each processor may choose for itself, and packages do not grow.

namespace kiln::cpu {

/// Whether it is exact for this convolution, and the quicker way on this processor.
bool suits_integer_winograd(const IntegerConv& conv);

void integer_convolve_winograd(const IntegerConv& conv, Workspace& workspace);

}  // namespace kiln::cpu
