#include "devices/cpu/cpu_device.h"

#include "devices/cpu/tuned_kernels.h"
#include "kernels/cpu/weights.h"
#include "kernels/portable/kernels.h"
#include "opset/elementwise.h"

namespace kiln {

Kernel CpuDevice::prepare(const Instruction& instruction, const Executable& executable) {
  static const KernelList tuned =
      join({cpu::layer_kernels(), cpu::image_kernels(), cpu::vector_kernels(), cpu::copy_kernels(),
            cpu::packing_kernels()});
  const KernelEntry* entry = nullptr;
  if (is_tuned_ && !instruction.inputs.empty() && instruction.inputs[0] != Instruction::kAbsent) {
    const DType dtype = executable.buffers[instruction.inputs[0]].dtype;
    if (instruction.kernel == Cast::kName) {
      const DType to = from_attributes<Cast>(instruction.attributes).to;
      if (Kernel cast = cpu::cast_kernel(dtype, to)) return cast;
    }
    if (dtype == DType::kFloat32) entry = find_kernel(tuned, instruction.kernel);
  }
  if (!entry) entry = find_kernel(portable::kernels(), instruction.kernel);
  if (!entry) fail("this Kiln has no kernel '{}'; upgrade it", instruction.kernel);
  return entry->prepare(instruction.attributes);
}

}  // namespace kiln
