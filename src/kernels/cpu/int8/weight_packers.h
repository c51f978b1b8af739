#pragma once

#include "kernels/interface/kernel.h"

namespace kiln::cpu {

/// For `PackIntegerMatrix` and `PackIntegerFilter`: the compiler runs them on constants, and a
/// device on the rest.
const KernelList& integer_packing_kernels();

}  // namespace kiln::cpu
