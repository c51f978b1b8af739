#pragma once

#include <memory>

#include "kiln/package.h"
#include "package/executable.h"
#include "package/kernel.h"

namespace kiln {

/// The run-time half of a backend: it owns memory and runs instructions. Any thread may call it.
class Device {
 public:
  virtual ~Device() = default;

  /// Throws if the device has no kernel for the instruction.
  virtual Kernel prepare(const Instruction& instruction, const Executable& executable) = 0;

  /// Uninitialized memory that the device's kernels can address, aligned to `kAlignment`.
  virtual std::shared_ptr<std::byte> allocate(size_t bytes) = 0;

  /// Makes a constant addressable, for as long as both it and the device live.
  virtual void* upload(const Tensor& constant) = 0;

  virtual ThreadPool& threads() = 0;
};

/// The device that a partition was compiled for. The `devices` layer defines this.
std::unique_ptr<Device> open_device(const Partition& partition, int threads);

}  // namespace kiln
