#pragma once

#include <chrono>
#include <memory>
#include <vector>

#include "common/package/executable.h"
#include "kernels/interface/kernel.h"

namespace kiln {

/// Points in the work that one thread gives a device. By default it reads the host's clock.
class Timeline {
 public:
  using Times = std::vector<std::chrono::steady_clock::time_point>;

  virtual ~Timeline() = default;
  /// Notes when all that has been launched so far is done.
  virtual void stamp() { times_.push_back(std::chrono::steady_clock::now()); }
  /// Waits for that work, and gives the stamps on the host's clock.
  virtual Times read() { return times_; }

 private:
  Times times_;
};

/// The run-time half of a backend: it owns memory and runs instructions. Any thread may call it.
/// Work runs in the order of its launching, and memory that is freed stays valid for earlier work.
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

  /// Whether the host can dereference its addresses. If not, it only adds offsets to them, and the
  /// device overrides all that follows.
  virtual bool shares_host_memory() const { return true; }

  /// Each returns once it is done with the host's memory.
  virtual void copy_in(void* to, const void* host, size_t bytes);
  virtual void copy_out(void* host, const void* from, size_t bytes);

  /// Waits for all that this thread has launched, and throws if any of it failed.
  virtual void wait() {}

  virtual std::unique_ptr<Timeline> start_timeline() { return std::make_unique<Timeline>(); }
};

/// A tensor whose `data()` is an address on the device.
Tensor allocate_on(Device& device, DType dtype, Tensor::Shape shape);
Tensor to_device(Device& device, const Tensor& on_host);
Tensor to_host(Device& device, const TensorView& on_device);

}  // namespace kiln
