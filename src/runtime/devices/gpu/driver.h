#pragma once

#include <chrono>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kernels/gpu/hardware.h"
#include "kernels/gpu/launch.h"
#include "kernels/gpu/source.h"
#include "kiln/device_tensor.h"

// All that differs between OpenCL and CUDA. Any thread may call these classes. Failures throw.

namespace kiln::gpu {

/// A point in a queue, timed by the device.
class Event {
 public:
  virtual ~Event() = default;

  /// Both must have passed.
  virtual std::chrono::nanoseconds since(const Event& earlier) const = 0;
};

/// Runs its work in order. Only `finish` waits.
class CommandQueue {
 public:
  virtual ~CommandQueue() = default;

  /// The API's own.
  virtual void* handle() const = 0;

  virtual void write(void* to, const void* host, size_t bytes) = 0;
  virtual void read(void* host, const void* from, size_t bytes) = 0;
  virtual void copy(void* to, const void* from, size_t bytes) = 0;

  virtual std::unique_ptr<Event> record() = 0;
  /// Has later work follow what is now in another queue of the device.
  virtual void follow(CommandQueue& other) = 0;
  virtual void finish() = 0;
};

/// A kernel on its device.
class BuiltKernel {
 public:
  virtual ~BuiltKernel() = default;

  /// The largest work-group that it can run in, given the registers that it needs.
  virtual int max_threads() const = 0;

  virtual void launch(CommandQueue& queue, int64_t groups, int threads,
                      std::span<const Argument> arguments) = 0;

  /// What `Driver::load` takes, or nothing if the driver cannot say.
  virtual std::string binary() const = 0;
};

/// One device.
class Driver {
 public:
  virtual ~Driver() = default;

  virtual const Hardware& hardware() const = 0;
  virtual Dialect dialect() const = 0;
  /// In a work-group of any kernel.
  virtual int max_threads() const = 0;

  /// The error has the compiler's log.
  virtual std::unique_ptr<BuiltKernel> build(const std::string& entry,
                                             const std::string& program) = 0;
  /// Null if the driver will not take the binary.
  virtual std::unique_ptr<BuiltKernel> load(const std::string& entry,
                                            const std::string& binary) = 0;

  /// Null if the device has no room.
  virtual void* allocate(size_t bytes) = 0;
  virtual void release(void* address) noexcept = 0;

  /// An address for another library's memory, which lasts as long as the result.
  virtual std::shared_ptr<std::byte> borrow(DeviceHandle handle, size_t bytes) = 0;
  virtual DeviceHandle handle_of(const void* address) = 0;

  virtual std::unique_ptr<CommandQueue> open_queue() = 0;
  /// Waits for every queue, other libraries' too. Returns false if it cannot.
  virtual bool finish_all() noexcept = 0;
};

/// A way to reach GPUs, loaded as Kiln runs.
struct Api {
  /// As in `CompileOptions::backend`.
  std::string_view backend;
  /// Whether its library can be loaded. This calls nothing in it.
  bool (*is_installed)();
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
