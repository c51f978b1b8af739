#include "runtime/devices/cpu/cpu_device.h"
#include "common/base/error.h"
#include "kernels/portable/kernels.h"

namespace kiln {
const KernelEntry* CpuDevice::choose(const Instruction& instruction,
                                     const Executable& executable) const {
  KernelQuery query{instruction.kernel, instruction.attributes};
  for (const int input : instruction.inputs) {
    query.input_types.emplace_back();
    if (input != Instruction::kAbsent) query.input_types.back() = executable.buffers[input].dtype;
  }
  for (const KernelList* list : kernels_) {
    if (const KernelEntry* entry = choose_kernel(*list, query)) return entry;
  }
  return nullptr;
}

Kernel CpuDevice::prepare(const Instruction& instruction, const Executable& executable) {
  const KernelEntry* entry = choose(instruction, executable);
  if (!entry) fail("this Kiln has no kernel '{}'; upgrade it", instruction.kernel);
  return entry->prepare(instruction.attributes);
}

bool CpuDevice::is_portable(const Instruction& instruction, const Executable& executable) const {
  const KernelEntry* chosen = choose(instruction, executable);
  return std::ranges::any_of(portable::kernels(),
                             [&](const KernelEntry& entry) { return &entry == chosen; });
}

}  // namespace kiln
