#pragma once

#include "devices/cpu/kernel_choice.h"

namespace kiln::cpu {

/// For gates, the gradients of window ops, and optimizer steps.
Kernel choose_training_kernel(const TypedInstruction& typed);

}  // namespace kiln::cpu
