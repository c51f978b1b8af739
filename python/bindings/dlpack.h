#pragma once

#include <nanobind/nanobind.h>

#include <vector>

#include "kiln/tensor.h"

namespace kiln::python {

/// Another library's array in host memory.
struct ForeignArray {
  DType dtype;
  Tensor::Shape shape;
  std::vector<int64_t> byte_strides;
  void* data;
  bool is_writable;
  /// Keeps `data` alive.
  nanobind::object owner;

  /// Whether it is laid out and aligned as a `Tensor` is.
  bool is_dense() const;
};

/// Borrows the memory of an object that has `__dlpack__`.
ForeignArray import_dlpack(nanobind::handle value);

}  // namespace kiln::python
