#include "runtime/devices/gpu/gpu_device.h"

#include "kernels/gpu/plan.h"

namespace kiln {
namespace {

/// Reads the device's own clock.
class GpuTimeline final : public Timeline {
 public:
  explicit GpuTimeline(gpu::Driver& driver) : driver_(driver) {}

  void stamp() override { events_.push_back(driver_.record()); }

  Times read() override {
    // The clocks are matched by an event that passes just before the host wakes.
    const std::unique_ptr<gpu::Event> last = driver_.record();
    driver_.finish();
    const auto now = std::chrono::steady_clock::now();
    Times times;
    for (const auto& event : events_) times.push_back(now - last->since(*event));
    return times;
  }

 private:
  gpu::Driver& driver_;
  std::vector<std::unique_ptr<gpu::Event>> events_;
};

void check_sizes(const KernelCall& call) {
  for (int i = 0; i < call.input_count(); ++i) {
    if (call.has_input(i)) gpu::to_int32(call.input(i).size);
  }
  for (int i = 0; i < call.output_count(); ++i) gpu::to_int32(call.output(i).size);
}

}  // namespace

class GpuDevice::Launches final : public gpu::Queue {
 public:
  Launches(GpuDevice& device, std::span<gpu::BuiltKernel* const> kernels, int instruction)
      : device_(device), kernels_(kernels), instruction_(instruction) {}

  void launch(int kernel, int64_t groups, std::span<const gpu::Argument> arguments) override {
    if (groups > 0) kernels_[kernel]->launch(gpu::to_int32(groups), arguments);
  }
  gpu::Address fault() override { return {device_.fault_record()}; }
  int instruction() const override { return instruction_; }

 private:
  GpuDevice& device_;
  std::span<gpu::BuiltKernel* const> kernels_;
  int instruction_;
};

Kernel GpuDevice::prepare(const Instruction& instruction, const Executable& executable) {
  const gpu::PlanEntry* entry = gpu::find_plan(instruction.kernel);
  if (!entry) fail("this Kiln has no GPU kernel '{}'; upgrade it", instruction.kernel);
  const Indices& operands = instruction.inputs.empty() ? instruction.outputs : instruction.inputs;
  gpu::Plan plan = entry->make(instruction.attributes, executable.buffers.at(operands.at(0)).dtype);
  std::vector<gpu::BuiltKernel*> kernels;
  for (const gpu::Source& source : plan.sources) kernels.push_back(&gpu_.kernel(source));

  const std::scoped_lock lock(mutex_);
  nodes_.push_back(fmt::format("node '{}' ({})", instruction.node_name, instruction.node_type));
  return [this, kernels, launch = std::move(plan.launch),
          number = static_cast<int>(nodes_.size())](KernelCall& call) {
    gpu::refuse_if_forked();
    check_sizes(call);
    Launches launches(*this, kernels, number);
    launch(call, launches);
  };
}

void* GpuDevice::upload(const Tensor& constant) {
  Memory memory = allocate(constant.byte_size());
  copy_in(memory.get(), constant.data(), constant.byte_size());
  const std::scoped_lock lock(mutex_);
  return constants_.emplace_back(std::move(memory)).get();
}

void GpuDevice::copy_in(void* to, const void* host, size_t bytes) {
  if (bytes > 0) gpu_.driver().write(to, host, bytes);
}

void GpuDevice::copy_out(void* host, const void* from, size_t bytes) {
  if (bytes > 0) gpu_.driver().read(host, from, bytes);
}

void* GpuDevice::fault_record() {
  const std::scoped_lock lock(mutex_);
  Memory& record = open_records_[std::this_thread::get_id()];
  if (record) return record.get();
  if (clean_records_.empty()) {
    constexpr gpu::Fault kNone = {};
    const Memory fresh = allocate(sizeof(kNone));
    copy_in(fresh.get(), &kNone, sizeof(kNone));
    clean_records_.push_back(fresh);
  }
  record = std::move(clean_records_.back());
  clean_records_.pop_back();
  return record.get();
}

void GpuDevice::wait() {
  std::unique_lock lock(mutex_);
  const auto entry = open_records_.extract(std::this_thread::get_id());
  lock.unlock();
  if (!entry || !entry.mapped()) return gpu_.driver().finish();

  gpu::Fault fault = {};
  copy_out(&fault, entry.mapped().get(), sizeof(fault));
  lock.lock();
  if (fault.instruction == 0) return clean_records_.push_back(entry.mapped());
  fail("{}: index {} is out of range for an axis of size {}", nodes_.at(fault.instruction - 1),
       fault.index, fault.axis_size);
}

std::unique_ptr<Timeline> GpuDevice::start_timeline() {
  return std::make_unique<GpuTimeline>(gpu_.driver());
}

}  // namespace kiln
