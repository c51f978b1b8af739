#pragma once

#include <span>
#include <string>
#include <vector>

#include "runtime/devices/gpu/gpu.h"

namespace kiln::gpu {

/// A context's queue, with the scratch memory and the record of faults that its kernels share.
class GpuQueue final : public DeviceQueue {
 public:
  explicit GpuQueue(Gpu& gpu) : gpu_(gpu), commands_(gpu.take_queue()) {}
  GpuQueue(const GpuQueue&) = delete;
  GpuQueue& operator=(const GpuQueue&) = delete;
  ~GpuQueue() override;

  void write(void* to, const void* host, size_t bytes) override;
  void read(void* host, const void* from, size_t bytes) override;
  void copy(void* to, const void* from, size_t bytes) override;
  void follow_imports() override { commands().follow(gpu_.imports()); }
  void keep(std::shared_ptr<const void> memory) override { kept_.push_back(std::move(memory)); }
  void wait() override;
  std::unique_ptr<Timeline> start_timeline() override;

  /// Calls `launch` with the queue as one instruction sees it. `node` names the instruction in
  /// errors, and must last until the next `wait`.
  void run(std::span<const SizedKernel* const> kernels, const std::string& node,
           FunctionRef<void(Queue&)> launch);

 private:
  class Launches;

  /// For adding work.
  CommandQueue& commands();

  Gpu& gpu_;
  std::unique_ptr<CommandQueue> commands_;
  bool has_work_ = false;
  std::vector<std::shared_ptr<const void>> kept_;

  /// Instructions run in order, so each may use it all.
  std::shared_ptr<std::byte> scratch_;
  size_t scratch_size_ = 0;

  /// A `Fault`, and the nodes that may have signed it since the last `wait`, from number 1.
  std::shared_ptr<std::byte> fault_;
  std::vector<const std::string*> signers_;
};

}  // namespace kiln::gpu
