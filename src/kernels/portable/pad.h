#pragma once

#include "common/op_defs/shape.h"
#include "kernels/interface/kernel.h"
#include "kernels/portable/strided.h"

namespace kiln::portable {

/// Does what `copy_strided` does.
using StridedCopy = FunctionRef<void(const LoopNest&, DType, void* target, const void* source)>;

/// Runs the op, as a few copies.
void pad(const Pad& op, KernelCall& call, StridedCopy copy);

}  // namespace kiln::portable
