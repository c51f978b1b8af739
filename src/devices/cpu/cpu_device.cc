#include "devices/cpu/cpu_device.h"

#include "devices/cpu/tuned_kernels.h"
#include "kernels/cpu/weights.h"
#include "kernels/portable/kernels.h"

namespace kiln {

Kernel CpuDevice::prepare(const Instruction& instruction, const Executable& executable) {
  static const KernelList tuned =
      join({cpu::layer_kernels(), cpu::vector_kernels(), cpu::packing_kernels()});
  const KernelEntry* entry = nullptr;
  if (is_tuned_ && !instruction.inputs.empty() && instruction.inputs[0] != Instruction::kAbsent &&
      executable.buffers[instruction.inputs[0]].dtype == DType::kFloat32) {
    entry = find_kernel(tuned, instruction.kernel);
  }
  if (!entry) entry = find_kernel(portable::kernels(), instruction.kernel);
  if (!entry) fail("this Kiln has no kernel '{}'; upgrade it", instruction.kernel);
  return entry->prepare(instruction.attributes);
}

}  // namespace kiln
