#pragma once

#include "devices/cpu/kernel_choice.h"

namespace kiln::cpu {

/// For the ops of `opset/cpu_integer.h`, max pools of bytes, and conversions to and from bytes.
Kernel choose_integer_kernel(const TypedInstruction& typed);

}  // namespace kiln::cpu
