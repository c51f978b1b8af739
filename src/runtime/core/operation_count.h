#pragma once

#include "common/package/executable.h"
#include "kernels/interface/kernel.h"

namespace kiln {

/// As in `Trace::Event::Details`, for an instruction that has just run.
double operation_count(const Instruction& instruction, const KernelCall& call);

}  // namespace kiln
