#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <string>
#include <vector>

#include "kiln/device_tensor.h"

namespace kiln::python {

/// Another library's array.
struct ForeignArray {
  DType dtype;
  Tensor::Shape shape;
  std::vector<int64_t> byte_strides;
  /// In host memory. On a GPU, `handle` says where it is.
  void* data;
  DeviceHandle handle;
  bool is_writable;
  /// Keeps `data` alive.
  nanobind::object owner;

  /// Whether it is laid out and aligned as a `Tensor` is.
  bool is_dense() const;
};

/// Borrows the memory of an object that has `__dlpack__`.
ForeignArray import_dlpack(nanobind::handle value);

/// Kiln's name for the GPU that holds such an object, or nothing if the host does.
std::optional<std::string> dlpack_gpu(nanobind::handle value);

/// Borrows its memory there, and has the GPU's `import_queue` follow the producer's work.
ForeignArray import_dlpack(nanobind::handle value, const std::string& gpu);

/// DLPack's type and number for a GPU.
std::pair<int, int> dlpack_device(const std::string& gpu);

/// An object with `__dlpack__`, whose capsules keep `owner` alive.
nanobind::object export_dlpack(const DeviceTensor& tensor, DeviceHandle handle, bool is_writable,
                               nanobind::handle owner);

}  // namespace kiln::python
