#pragma once

#include "devices/cpu/kernel_choice.h"
#include "kernels/cpu/epilogue.h"
#include "kernels/portable/kernels.h"
#include "opset/cpu.h"
#include "package/kernel.h"

// The instructions that run on `kernels/cpu`. Each family is defined in the file of its name.

namespace kiln::cpu {

// The kernels in these lists take float32 as their first input.

/// Products, attention and recurrent layers.
KernelList layer_kernels();
/// Convolutions and pools.
KernelList image_kernels();
/// Slices and concatenations.
KernelList copy_kernels();
/// Elementwise programs, norms, reductions and transposes.
KernelList vector_kernels();
/// Pairwise distances and their gradients.
KernelList distance_kernels();

// Each of these is a `KernelChooser`.

/// Casts between the types that have a tuned one. It is in `copy_kernels.cc`.
Kernel choose_cast_kernel(const TypedInstruction& typed);
/// The ops of `opset/cpu_integer.h`, max pools of bytes, and conversions to and from bytes.
Kernel choose_integer_kernel(const TypedInstruction& typed);
/// Embedding bags, and products with narrow weights.
Kernel choose_narrow_kernel(const TypedInstruction& typed);
/// Gates, the gradients of window ops, and optimizer steps.
Kernel choose_training_kernel(const TypedInstruction& typed);

/// Throws unless the steps use known functions and earlier operands.
void check_program(const ElementwiseProgram& program);

/// An optional input's elements, or null.
template <class T>
const T* elements_or_null(const KernelCall& call, int index) {
  return call.has_input(index) ? call.input(index).as<T>() : nullptr;
}

inline const float* floats_or_null(const KernelCall& call, int index) {
  return elements_or_null<float>(call, index);
}

inline Epilogue epilogue(const Finish& finish, const float* bias, const float* residual,
                         int64_t channels) {
  return {bias,       residual,    channels,
          finish.low, finish.high, finish.post.steps.empty() ? nullptr : &finish.post};
}

/// The entry for an op with a `Finish`, whose program is checked as the package loads.
template <class Op, void (*run)(const Op&, KernelCall&)>
KernelEntry finishing_kernel() {
  return {Op::kName, [](const Attributes& attributes) {
            check_program(from_attributes<Op>(attributes).finish.post);
            return kernel<Op, run>().prepare(attributes);
          }};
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
