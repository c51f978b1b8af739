#pragma once

#include "kernels/interface/kernel.h"

namespace kiln::portable {

/// A plain kernel for every op that has no decomposition. They define what the ops mean: constant
/// folding calls them, and the tuned kernels are tested against them.
const KernelList& kernels();

}  // namespace kiln::portable
