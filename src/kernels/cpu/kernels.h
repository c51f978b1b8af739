#pragma once

#include "package/kernel.h"

namespace kiln::cpu {

/// The tuned kernels, for instructions whose first input is float32.
const KernelList& kernels();

}  // namespace kiln::cpu
