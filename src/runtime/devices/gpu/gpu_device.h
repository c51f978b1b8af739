#pragma once

#include <map>
#include <mutex>

#include "runtime/core/device.h"
#include "runtime/devices/gpu/gpu.h"

namespace kiln {

/// A GPU as one package sees it. Its kernels launch work and return at once, so what goes wrong in
/// that work is thrown when the queue is waited for.
class GpuDevice final : public Device {
 public:
  explicit GpuDevice(gpu::Gpu& gpu) : gpu_(gpu) {}

  Kernel prepare(const Instruction& instruction, const Executable& executable) override;
  std::shared_ptr<std::byte> allocate(size_t bytes) override { return gpu_.allocate(bytes); }
  void* upload(const Tensor& constant) override;
  ThreadPool& threads() override { return pool_; }
  DeviceMemory* memory() const override { return &gpu_; }

 private:
  struct Upload {
    /// Kept, so that no other constant comes to have its address.
    Tensor source;
    Datum copy;
  };

  gpu::Gpu& gpu_;
  ThreadPool pool_{1};

  std::mutex mutex_;
  /// By the source's address and size, since a decoder's step shares the main program's weights.
  std::map<std::pair<const void*, size_t>, Upload> constants_;
};

}  // namespace kiln
