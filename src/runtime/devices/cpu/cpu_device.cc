#include "runtime/devices/cpu/cpu_device.h"

#include "kernels/cpu/int8/weight_packers.h"
#include "kernels/cpu/weight_packers.h"
#include "kernels/portable/kernels.h"
#include "runtime/devices/cpu/tuned_kernels.h"

namespace kiln {
const KernelList& cpu::tuned_kernels() {
  static const KernelList all = [] {
    KernelList packers = packing_kernels();
    for (KernelEntry& packer : packers) packer.accepts = kReadsFloats;
    return join({layer_kernels(), image_kernels(), vector_kernels(), copy_kernels(), packers,
                 distance_kernels(), integer_kernels(), integer_packing_kernels(),
                 weight_only_kernels(), training_kernels()});
  }();
  return all;
}

Kernel CpuDevice::prepare(const Instruction& instruction, const Executable& executable) {
  KernelQuery query{instruction.kernel, instruction.attributes};
  for (const int input : instruction.inputs) {
    query.input_types.emplace_back();
    if (input != Instruction::kAbsent) query.input_types.back() = executable.buffers[input].dtype;
  }
  const KernelEntry* entry = is_tuned_ ? choose_kernel(cpu::tuned_kernels(), query) : nullptr;
  if (!entry) entry = choose_kernel(portable::kernels(), query);
  if (!entry) fail("this Kiln has no kernel '{}'; upgrade it", instruction.kernel);
  return entry->prepare(instruction.attributes);
}

}  // namespace kiln
