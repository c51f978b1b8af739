#pragma once

#include "opset/elementwise_program.h"
#include "package/kernel.h"

// The instructions that run on `kernels/cpu`. All take float32 as their first input.

namespace kiln::cpu {

/// Products, convolutions, attention and recurrent layers.
KernelList layer_kernels();

/// Elementwise programs, norms, reductions, pools and transposes.
KernelList vector_kernels();

/// Throws unless the steps use known functions and earlier operands.
void check_program(const ElementwiseProgram& program);

/// An optional input's elements, or null.
inline const float* floats_or_null(const KernelCall& call, int index) {
  return call.has_input(index) ? call.input(index).as<float>() : nullptr;
}

}  // namespace kiln::cpu
