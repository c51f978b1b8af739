#pragma once

#include "common/package/executable.h"
#include "common/plugins/plugins.h"
#include "kernels/interface/kernel.h"

namespace kiln {

/// The kernel of a `Custom` or a `CustomGrad`, for a device that shares the host's memory. Throws
/// if its plugin is missing, or no longer declares the operands that the instruction has.
Kernel prepare_custom(const Instruction& instruction, const Executable& executable,
                      const Plugins& plugins);

}  // namespace kiln
