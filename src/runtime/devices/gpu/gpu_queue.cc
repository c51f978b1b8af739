#include "runtime/devices/gpu/gpu_queue.h"

#include <algorithm>
#include <utility>

#include "common/base/memory.h"

namespace kiln::gpu {
namespace {

/// Reads the device's own clock.
class GpuTimeline final : public Timeline {
 public:
  explicit GpuTimeline(CommandQueue& queue) : queue_(queue) {}

  void stamp() override { events_.push_back(queue_.record()); }

  Times read() override {
    // The clocks are matched by an event that passes just before the host wakes.
    const std::unique_ptr<Event> last = queue_.record();
    queue_.finish();
    const auto now = std::chrono::steady_clock::now();
    Times times;
    for (const auto& event : events_) times.push_back(now - last->since(*event));
    return times;
  }

 private:
  CommandQueue& queue_;
  std::vector<std::unique_ptr<Event>> events_;
};

constexpr Fault kNoFault = {};

}  // namespace

class GpuQueue::Launches final : public Queue {
 public:
  Launches(GpuQueue& queue, std::span<const SizedKernel* const> kernels, const std::string& node)
      : queue_(queue), kernels_(kernels), node_(node) {}

  int threads(int kernel) const override { return kernels_[kernel]->threads; }

  void launch(int kernel, int64_t groups, std::span<const Argument> arguments) override {
    if (groups == 0) return;
    kernels_[kernel]->built->launch(queue_.commands(), to_int32(groups), threads(kernel),
                                    arguments);
  }

  void copy(Address to, Address from, size_t bytes) override {
    queue_.copy(to.pointer, from.pointer, bytes);
  }

  Address scratch(size_t bytes) override {
    const size_t size = round_up(std::max<int64_t>(bytes, 1), kAlignment);
    if (used_ + size > queue_.scratch_size_) {
      queue_.keep(queue_.scratch_);
      queue_.scratch_ = queue_.gpu_.allocate(used_ + size);
      queue_.scratch_size_ = used_ + size;
    }
    return {queue_.scratch_.get() + std::exchange(used_, used_ + size)};
  }

  Address upload(std::span<const std::byte> table) override {
    const auto staged = std::make_shared<std::vector<std::byte>>(table.begin(), table.end());
    queue_.keep(staged);
    const Address address = scratch(table.size());
    queue_.write(address.pointer, staged->data(), staged->size());
    return address;
  }

  Signature sign_faults() override {
    if (!queue_.fault_) {
      std::shared_ptr<std::byte> fresh = queue_.gpu_.allocate(sizeof(Fault));
      queue_.write(fresh.get(), &kNoFault, sizeof(Fault));
      queue_.fault_ = std::move(fresh);
    }
    queue_.signers_.push_back(&node_);
    return {{queue_.fault_.get()}, static_cast<int>(queue_.signers_.size())};
  }

 private:
  GpuQueue& queue_;
  std::span<const SizedKernel* const> kernels_;
  const std::string& node_;
  size_t used_ = 0;
};

GpuQueue::~GpuQueue() {
  if (is_forked()) {
    std::ignore = commands_.release();  // NOLINT(bugprone-unused-return-value): it is the parent's.
    return;
  }
  try {
    if (has_work_) commands_->finish();
    gpu_.give_back(std::move(commands_));
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a broken queue is not reused.
  }
}

CommandQueue& GpuQueue::commands() {
  refuse_if_forked();
  has_work_ = true;
  return *commands_;
}

void GpuQueue::write(void* to, const void* host, size_t bytes) {
  if (bytes > 0) commands().write(to, host, bytes);
}

void GpuQueue::read(void* host, const void* from, size_t bytes) {
  if (bytes > 0) commands().read(host, from, bytes);
}

void GpuQueue::copy(void* to, const void* from, size_t bytes) {
  if (bytes > 0) commands().copy(to, from, bytes);
}

void GpuQueue::run(std::span<const SizedKernel* const> kernels, const std::string& node,
                   FunctionRef<void(Queue&)> launch) {
  Launches launches(*this, kernels, node);
  launch(launches);
}

void GpuQueue::wait() {
  const std::vector<const std::string*> signers = std::exchange(signers_, {});
  const auto fault = std::make_shared<Fault>();
  if (!signers.empty()) keep(fault), read(fault.get(), fault_.get(), sizeof(Fault));
  if (has_work_) commands().finish();
  has_work_ = false;
  kept_.clear();
  scratch_.reset();
  scratch_size_ = 0;
  if (fault->instruction == 0) return;
  fault_.reset();
  fail("{}: index {} is out of range for an axis of size {}", *signers.at(fault->instruction - 1),
       fault->index, fault->axis_size);
}

std::unique_ptr<Timeline> GpuQueue::start_timeline() {
  return std::make_unique<GpuTimeline>(commands());
}

}  // namespace kiln::gpu
