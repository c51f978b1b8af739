#pragma once

#include <chrono>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kernels/gpu/hardware.h"
#include "kernels/gpu/launch.h"
#include "kernels/gpu/source.h"

namespace kiln::gpu {

/// A kernel on its device.
class BuiltKernel {
 public:
  virtual ~BuiltKernel() = default;

  /// Does not wait for the kernel to run.
  virtual void launch(int64_t groups, std::span<const Argument> arguments) = 0;

  /// What `Driver::load` takes, or nothing if the driver cannot say.
  virtual std::string binary() const = 0;
};

/// A point in the queue, timed by the device.
class Event {
 public:
  virtual ~Event() = default;

  /// Both must have passed.
  virtual std::chrono::nanoseconds since(const Event& earlier) const = 0;
};

/// All that differs between OpenCL and CUDA: one device, with one queue that runs its work in
/// order. Any thread may call it. Failures throw.
class Driver {
 public:
  virtual ~Driver() = default;

  virtual const Hardware& hardware() const = 0;
  virtual Dialect dialect() const = 0;

  /// The error has the compiler's log.
  virtual std::unique_ptr<BuiltKernel> build(const std::string& entry,
                                             const std::string& program) = 0;
  /// Null if the driver will not take the binary.
  virtual std::unique_ptr<BuiltKernel> load(const std::string& entry,
                                            const std::string& binary) = 0;

  /// Null if the device has no room.
  virtual void* allocate(size_t bytes) = 0;
  /// Work that is in the queue may still use the memory.
  virtual void release(void* address) noexcept = 0;

  /// Each waits for the queue, and then for its own copy.
  virtual void write(void* to, const void* host, size_t bytes) = 0;
  virtual void read(void* host, const void* from, size_t bytes) = 0;

  virtual std::unique_ptr<Event> record() = 0;
  virtual void finish() = 0;
};

/// A way to reach GPUs, loaded as Kiln runs.
struct Api {
  /// As in `CompileOptions::backend`.
  std::string_view backend;
  /// Throws if there is no driver, or no device.
  std::vector<Hardware> (*list)();
  /// `index` is a position in that list.
  std::unique_ptr<Driver> (*open)(int index);

  /// Empty where `list` would throw.
  std::vector<Hardware> list_if_any() const;
};

/// Whether this process was forked from one that had asked, as each does before it first calls a
/// driver. A driver's threads and connections do not survive that, so calling it would hang.
bool is_forked();
void refuse_if_forked();

}  // namespace kiln::gpu
