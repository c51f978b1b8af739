#pragma once

#include <memory>

#include "common/base/device_memory.h"
#include "common/package/executable.h"
#include "kernels/interface/kernel.h"

namespace kiln {

/// The run-time half of a backend: it owns memory and runs instructions. Any thread may call it.
class Device {
 public:
  virtual ~Device() = default;

  /// Throws if the device has no kernel for the instruction.
  virtual Kernel prepare(const Instruction& instruction, const Executable& executable) = 0;

  /// Whether `prepare` gives the instruction an untuned kernel.
  virtual bool is_portable(const Instruction& /*instruction*/,
                           const Executable& /*executable*/) const {
    return false;
  }

  /// Uninitialized memory that the device's kernels can address, aligned to `kAlignment`.
  virtual std::shared_ptr<std::byte> allocate(size_t bytes) = 0;

  /// Makes a constant addressable, for as long as both it and the device live.
  virtual void* upload(const Tensor& constant) = 0;

  virtual ThreadPool& threads() = 0;

  /// Null if its kernels work in the host's memory. If not, they only put work in the call's queue.
  virtual DeviceMemory* memory() const { return nullptr; }
  bool shares_host_memory() const { return memory() == nullptr; }
};

}  // namespace kiln
