#pragma once

#include "kernels/cpu/epilogue.h"
#include "kernels/portable/kernels.h"
#include "opset/cpu.h"
#include "package/kernel.h"

// The instructions that run on `kernels/cpu`. All but casts take float32 as their first input.

namespace kiln::cpu {

/// Products, attention and recurrent layers.
KernelList layer_kernels();

/// Convolutions and pools.
KernelList image_kernels();

/// Slices and concatenations.
KernelList copy_kernels();

/// Empty unless a cast between these types is tuned.
Kernel cast_kernel(DType from, DType to);

/// Elementwise programs, norms, reductions and transposes.
KernelList vector_kernels();

/// Throws unless the steps use known functions and earlier operands.
void check_program(const ElementwiseProgram& program);

/// An optional input's elements, or null.
inline const float* floats_or_null(const KernelCall& call, int index) {
  return call.has_input(index) ? call.input(index).as<float>() : nullptr;
}

inline Epilogue epilogue(const Finish& finish, const float* bias, const float* residual,
                         int64_t channels) {
  return {bias,       residual,    channels,
          finish.low, finish.high, finish.post.steps.empty() ? nullptr : &finish.post};
}

/// The entry for a kernel that takes only some forms of its op, and leaves the rest to the
/// portable.
template <class Op, void (*run)(const Op&, KernelCall&), bool (*accepts)(const Op&)>
KernelEntry partial_kernel() {
  return {Op::kName, [](const Attributes& attributes) {
            const bool is_tuned = accepts(from_attributes<Op>(attributes));
            return (is_tuned ? kernel<Op, run>() : *find_kernel(portable::kernels(), Op::kName))
                .prepare(attributes);
          }};
}

}  // namespace kiln::cpu
