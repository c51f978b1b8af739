#pragma once

#include "runtime/core/device.h"

namespace kiln {

/// The host's processor and memory.
class CpuDevice final : public Device {
 public:
  /// Unless `is_tuned`, it uses only the portable kernels.
  CpuDevice(int threads, bool is_tuned) : pool_(threads), is_tuned_(is_tuned) {}

  Kernel prepare(const Instruction& instruction, const Executable& executable) override;
  std::shared_ptr<std::byte> allocate(size_t bytes) override { return kiln::allocate(bytes); }
  void* upload(const Tensor& constant) override { return const_cast<void*>(constant.data()); }
  ThreadPool& threads() override { return pool_; }

 private:
  ThreadPool pool_;
  bool is_tuned_;
};

}  // namespace kiln
