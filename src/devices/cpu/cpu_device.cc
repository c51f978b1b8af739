#include "devices/cpu/cpu_device.h"

#include "devices/cpu/kernel_choice.h"
#include "devices/cpu/tuned_kernels.h"
#include "kernels/cpu/weights.h"
#include "kernels/portable/kernels.h"

namespace kiln {
namespace {

Kernel choose_float_kernel(const cpu::TypedInstruction& typed) {
  static const KernelList kernels =
      join({cpu::layer_kernels(), cpu::image_kernels(), cpu::vector_kernels(), cpu::copy_kernels(),
            cpu::packing_kernels(), cpu::distance_kernels()});
  return typed.input(0) == DType::kFloat32 ? typed.prepare_from(kernels) : nullptr;
}

/// The first that gives a kernel wins.
constexpr cpu::KernelChooser kChoosers[] = {
    choose_float_kernel,       cpu::choose_cast_kernel,     cpu::choose_integer_kernel,
    cpu::choose_narrow_kernel, cpu::choose_training_kernel,
};

}  // namespace

Kernel CpuDevice::prepare(const Instruction& instruction, const Executable& executable) {
  const cpu::TypedInstruction typed{instruction, executable};
  for (const cpu::KernelChooser choose : kChoosers) {
    if (Kernel tuned = is_tuned_ ? choose(typed) : nullptr) return tuned;
  }
  if (Kernel plain = typed.prepare_from(portable::kernels())) return plain;
  fail("this Kiln has no kernel '{}'; upgrade it", instruction.kernel);
}

}  // namespace kiln
