#pragma once

#include <optional>

#include "package/executable.h"
#include "package/kernel.h"

namespace kiln::cpu {

/// An instruction, and the element types that it works on.
struct TypedInstruction {
  const Instruction& instruction;
  const Executable& executable;

  /// Null for an input that is absent.
  std::optional<DType> input(size_t index) const {
    if (index >= instruction.inputs.size() || instruction.inputs[index] == Instruction::kAbsent) {
      return std::nullopt;
    }
    return executable.buffers[instruction.inputs[index]].dtype;
  }

  /// Empty if the list has no kernel of the instruction's name.
  Kernel prepare_from(const KernelList& kernels) const {
    const KernelEntry* entry = find_kernel(kernels, instruction.kernel);
    return entry ? entry->prepare(instruction.attributes) : nullptr;
  }
};

/// Gives a tuned kernel, or an empty one to pass. `cpu_device.cc` lists the choosers.
using KernelChooser = Kernel (*)(const TypedInstruction&);

}  // namespace kiln::cpu
