#pragma once

#include <map>
#include <mutex>
#include <thread>

#include "runtime/core/device.h"
#include "runtime/devices/gpu/gpu.h"

namespace kiln {

/// A GPU as one package sees it. Its kernels launch work and return at once, so what goes wrong in
/// that work is thrown by `wait`.
class GpuDevice final : public Device {
 public:
  explicit GpuDevice(gpu::Gpu& gpu) : gpu_(gpu) {}

  Kernel prepare(const Instruction& instruction, const Executable& executable) override;
  std::shared_ptr<std::byte> allocate(size_t bytes) override { return gpu_.allocate(bytes); }
  void* upload(const Tensor& constant) override;
  ThreadPool& threads() override { return pool_; }

  bool shares_host_memory() const override { return false; }
  void copy_in(void* to, const void* host, size_t bytes) override;
  void copy_out(void* host, const void* from, size_t bytes) override;
  void wait() override;
  std::unique_ptr<Timeline> start_timeline() override;

 private:
  class Launches;
  using Memory = std::shared_ptr<std::byte>;

  /// The `gpu::Fault` of this thread's launches since it last waited.
  void* fault_record();

  gpu::Gpu& gpu_;
  ThreadPool pool_{1};

  std::mutex mutex_;
  std::vector<Memory> constants_;
  /// How errors name each instruction's node. Instructions are numbered from 1.
  std::vector<std::string> nodes_;
  std::map<std::thread::id, Memory> open_records_;
  std::vector<Memory> clean_records_;
};

}  // namespace kiln
