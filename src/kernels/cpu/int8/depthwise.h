#pragma once

#include "common/base/workspace.h"
#include "kernels/cpu/int8/conv.h"

namespace kiln::cpu {

/// For a filter in the depthwise format, and an input of bytes.
void integer_convolve_depthwise(const IntegerConv& conv, Workspace& workspace);

}  // namespace kiln::cpu
