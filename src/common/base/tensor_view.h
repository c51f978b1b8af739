#pragma once

#include <cstdint>

#include "common/base/dtype.h"
#include "common/base/shape.h"
#include "kiln/tensor.h"

namespace kiln {

class Container;

/// A kernel's operand: a borrowed, dense, row-major tensor, or else a container.
struct TensorView {
  DType dtype = DType::kFloat32;
  IntsView shape;
  int64_t size = 0;
  void* data = nullptr;
  /// Set in place of `shape`, `size` and `data` for a sequence, a map or an optional.
  Container* container = nullptr;

  int rank() const { return static_cast<int>(shape.size()); }
  /// A negative axis counts from the end.
  int64_t dim(int64_t axis) const { return shape[axis < 0 ? axis + rank() : axis]; }
  /// The product of the sizes of the axes in [begin, end).
  int64_t size_between(int64_t begin, int64_t end) const {
    return product(shape.subspan(begin, end - begin));
  }
  size_t byte_size() const { return size * element_size(dtype); }

  template <class T>
  T* as() const {
    return static_cast<T*>(data);
  }

  /// A tensor that owns a copy of the elements, strings included.
  Tensor clone() const;
};

inline TensorView view_of(const Tensor& tensor) {
  return {tensor.dtype(), tensor.shape(), tensor.size(), const_cast<void*>(tensor.data())};
}

}  // namespace kiln
