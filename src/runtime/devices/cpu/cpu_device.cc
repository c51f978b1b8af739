#include "runtime/devices/cpu/cpu_device.h"
#include "common/base/error.h"

namespace kiln {
Kernel CpuDevice::prepare(const Instruction& instruction, const Executable& executable) {
  KernelQuery query{instruction.kernel, instruction.attributes};
  for (const int input : instruction.inputs) {
    query.input_types.emplace_back();
    if (input != Instruction::kAbsent) query.input_types.back() = executable.buffers[input].dtype;
  }
  for (const KernelList* list : kernels_) {
    if (const KernelEntry* entry = choose_kernel(*list, query))
      return entry->prepare(instruction.attributes);
  }
  fail("this Kiln has no kernel '{}'; upgrade it", instruction.kernel);
}

}  // namespace kiln
