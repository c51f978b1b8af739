#pragma once

#include "package/kernel.h"

namespace kiln::cpu {

/// Pairwise distances and their gradients, in float32.
KernelList distance_kernels();

}  // namespace kiln::cpu
