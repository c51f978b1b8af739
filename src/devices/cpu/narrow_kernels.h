#pragma once

#include "devices/cpu/kernel_choice.h"

namespace kiln::cpu {

/// Embedding bags, and products with narrow weights.
Kernel choose_narrow_kernel(const TypedInstruction& typed);

}  // namespace kiln::cpu
