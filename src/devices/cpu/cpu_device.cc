#include "devices/cpu/cpu_device.h"

#include "kernels/cpu/kernels.h"
#include "kernels/portable/kernels.h"

namespace kiln {

Kernel CpuDevice::prepare(const Instruction& instruction, const Executable& executable) {
  const KernelEntry* entry = nullptr;
  if (is_tuned_ && !instruction.inputs.empty() && instruction.inputs[0] != Instruction::kAbsent &&
      executable.buffers[instruction.inputs[0]].dtype == DType::kFloat32) {
    entry = find_kernel(cpu::kernels(), instruction.kernel);
  }
  if (!entry) entry = find_kernel(portable::kernels(), instruction.kernel);
  if (!entry) fail("this Kiln has no kernel '{}'; upgrade it", instruction.kernel);
  return entry->prepare(instruction.attributes);
}

}  // namespace kiln
