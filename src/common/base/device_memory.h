#pragma once

#include <memory>
#include <string>

#include "common/base/tensor_view.h"
#include "common/base/timeline.h"
#include "kiln/datum.h"

namespace kiln {

/// Work for a device, which runs in order and beside that of other queues. Only `wait` waits, so
/// all the memory that the work names, the host's too, must last until then. Only one thread may
/// use a queue at a time.
class DeviceQueue {
 public:
  /// Waits, and drops any error.
  virtual ~DeviceQueue() = default;

  virtual void write(void* to, const void* host, size_t bytes) = 0;
  virtual void read(void* host, const void* from, size_t bytes) = 0;
  virtual void copy(void* to, const void* from, size_t bytes) = 0;

  /// Has later work follow what is now in the device's `import_queue`.
  virtual void follow_imports() = 0;
  /// Holds on to memory until the next `wait`.
  virtual void keep(std::shared_ptr<const void> memory) = 0;

  /// Throws if any of the work failed.
  virtual void wait() = 0;

  virtual std::unique_ptr<Timeline> start_timeline() = 0;
};

/// Memory that the host cannot read: it only adds offsets to these addresses. An object of this
/// class outlives all its tensors, and any thread may call it.
class DeviceMemory {
 public:
  /// Such as "cuda:0".
  virtual const std::string& name() const = 0;

  /// Uninitialized, and aligned to `kAlignment`. No queue may be using it when it is freed.
  virtual std::shared_ptr<std::byte> allocate(size_t bytes) = 0;
  /// Gives an address to another library's memory, for as long as the result lives.
  virtual std::shared_ptr<std::byte> borrow(DeviceHandle handle, size_t bytes) = 0;
  /// The reverse. If `is_own`, the address is that of a whole allocation.
  virtual DeviceHandle lend(const void* address, bool is_own) = 0;

  /// Cheap, since queues are reused.
  virtual std::unique_ptr<DeviceQueue> open_queue() = 0;

  DeviceTensor allocate_tensor(DType dtype, Tensor::Shape shape);
  DeviceTensor borrow_tensor(DType dtype, Tensor::Shape shape, DeviceHandle handle,
                             std::shared_ptr<const void> owner);

  static DeviceMemory& of(const DeviceTensor& tensor) { return *tensor.memory_; }
  static TensorView elements(const DeviceTensor& tensor) { return view_of(tensor.placed_); }

 protected:
  ~DeviceMemory() = default;
};

// These take tensors wherever they lie. A null `DeviceMemory` stands for the host's.

inline DeviceMemory* memory_of(const Datum& datum) {
  return datum.is_on_device() ? &DeviceMemory::of(datum.device_tensor()) : nullptr;
}

inline TensorView elements_of(const Datum& datum) {
  return datum.is_on_device() ? DeviceMemory::elements(datum.device_tensor())
                              : view_of(datum.tensor());
}

/// Whether it is another library's tensor on a device.
inline bool is_imported(const Datum& datum) {
  return datum.is_on_device() && datum.device_tensor().is_view();
}

Datum allocate_in(DeviceMemory* memory, DType dtype, IntsView shape);
Datum reshaped(const Datum& datum, IntsView shape);

/// Both have the same number of bytes, and are not strings. It waits for the copy.
void copy_elements(const Datum& from, const Datum& to);
Datum copy_to(DeviceMemory* memory, const Datum& datum);

/// The datum itself, of whatever kind, unless it is on a device.
inline Datum on_host(const Datum& datum) {
  return datum.is_on_device() ? copy_to(nullptr, datum) : datum;
}

}  // namespace kiln
