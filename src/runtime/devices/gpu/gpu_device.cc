#include "runtime/devices/gpu/gpu_device.h"

#include "kernels/gpu/plan.h"
#include "runtime/devices/gpu/gpu_queue.h"

namespace kiln {
namespace {

void check_sizes(const KernelCall& call) {
  for (int i = 0; i < call.input_count(); ++i) {
    if (call.has_input(i)) gpu::to_int32(call.input(i).size);
  }
  for (int i = 0; i < call.output_count(); ++i) gpu::to_int32(call.output(i).size);
}

}  // namespace

Kernel GpuDevice::prepare(const Instruction& instruction, const Executable& executable) {
  const gpu::PlanEntry* entry = gpu::find_plan(instruction.kernel);
  if (!entry) fail("this Kiln has no GPU kernel '{}'; upgrade it", instruction.kernel);
  const Indices& operands = instruction.inputs.empty() ? instruction.outputs : instruction.inputs;
  gpu::Plan plan = entry->make(instruction.attributes, executable.buffers.at(operands.at(0)).dtype);
  std::vector<const gpu::SizedKernel*> kernels;
  for (const gpu::Source& source : plan.sources) kernels.push_back(&gpu_.kernel(source));

  return [kernels, launch = std::move(plan.launch),
          node = fmt::format("node '{}' ({})", instruction.node_name, instruction.node_type)](
             KernelCall& call) {
    check_sizes(call);
    static_cast<gpu::GpuQueue*>(call.queue())->run(kernels, node, [&](gpu::Queue& queue) {
      launch(call, queue);
    });
  };
}

void* GpuDevice::upload(const Tensor& constant) {
  const std::scoped_lock lock(mutex_);
  const std::pair key(constant.data(), constant.byte_size());
  auto found = constants_.find(key);
  if (found == constants_.end()) {
    const Datum placed = constant.dtype() == DType::kString ? constant : copy_to(&gpu_, constant);
    found = constants_.emplace(key, Upload{constant, placed}).first;
  }
  return elements_of(found->second.copy).data;
}

}  // namespace kiln
