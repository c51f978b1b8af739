#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "kiln/tensor.h"

// A device is named as `kiln devices` lists it, such as "cuda:0" or "opencl:1".

namespace kiln {

class DeviceMemory;

/// A place in a GPU's memory, as its own API names it.
struct DeviceHandle {
  /// A CUDA device pointer in the primary context, or an OpenCL `cl_mem` in Kiln's context.
  void* memory = nullptr;
  size_t byte_offset = 0;
};

/// A dense, row-major array in a GPU's memory. Copies share their elements. Whatever returns one or
/// writes to one has finished its work on the GPU, so any queue may then use it.
class DeviceTensor {
 public:
  /// Allocates elements and leaves them uninitialized.
  DeviceTensor(std::string_view device, DType dtype, Tensor::Shape shape);
  /// Copies the values to the device.
  DeviceTensor(std::string_view device, const Tensor& values);

  /// Refers to the caller's elements, as `Tensor::view` does. Work that still writes or reads them
  /// must be awaited by the device's `import_queue`.
  static DeviceTensor view(std::string_view device, DType dtype, Tensor::Shape shape,
                           DeviceHandle handle, std::shared_ptr<const void> owner = nullptr);

  const std::string& device() const;
  DType dtype() const { return placed_.dtype(); }
  const Tensor::Shape& shape() const { return placed_.shape(); }
  int64_t size() const { return placed_.size(); }
  size_t byte_size() const { return placed_.byte_size(); }
  /// Whether the elements came from `view`.
  bool is_view() const { return is_view_; }

  /// For another library. Kiln will not reuse the memory while that one's work may still be queued.
  DeviceHandle handle() const;

  Tensor to_host() const;
  /// Overwrites the elements. The values must have the same type and shape.
  void assign(const Tensor& values);

  /// The same elements under another shape of the same size.
  DeviceTensor reshaped(Tensor::Shape shape) const;

 private:
  friend class DeviceMemory;

  DeviceTensor(DeviceMemory& memory, Tensor placed, bool is_view)
      : memory_(&memory), placed_(std::move(placed)), is_view_(is_view) {}

  DeviceMemory* memory_;
  /// Its `data()` is an address on the device.
  Tensor placed_;
  bool is_view_;
};

/// How many devices a GPU backend finds. With no driver, it finds none.
int device_count(std::string_view backend);

/// A `CUstream` or a `cl_command_queue`. Kiln uses a view only after all that was queued here.
void* import_queue(std::string_view device);

/// Waits for all that the process has queued on a CUDA device, through any library.
void synchronize(std::string_view device);

}  // namespace kiln
