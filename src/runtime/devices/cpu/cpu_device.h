#pragma once

#include "runtime/core/device.h"

namespace kiln {

/// The host's processor and memory.
class CpuDevice final : public Device {
 public:
  /// An instruction gets the first kernel that accepts it.
  CpuDevice(int threads, std::vector<const KernelList*> kernels)
      : pool_(threads), kernels_(std::move(kernels)) {}

  Kernel prepare(const Instruction& instruction, const Executable& executable) override;
  bool is_portable(const Instruction& instruction, const Executable& executable) const override;
  std::shared_ptr<std::byte> allocate(size_t bytes) override { return kiln::allocate(bytes); }
  void* upload(const Tensor& constant) override { return const_cast<void*>(constant.data()); }
  ThreadPool& threads() override { return pool_; }

  /// Null if no list has one.
  const KernelEntry* choose(const Instruction& instruction, const Executable& executable) const;

 private:
  ThreadPool pool_;
  std::vector<const KernelList*> kernels_;
};

}  // namespace kiln
