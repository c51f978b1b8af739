#pragma once

#include "common/op_defs/fused.h"
#include "kernels/interface/kernel.h"

namespace kiln {

/// A `StridedView` of a kernel's input, with its sizes known. Axes of size 1 have stride 0, and so
/// broadcast.
struct BoundView {
  BoundView(const StridedView& view, const KernelCall& call, int input)
      : shape(call.sizes(view.shape)), strides(call.sizes(view.strides)) {
    const TensorView whole = call.input(input);
    const int64_t offset = product(shape) == 0 ? 0 : call.size(view.offset);
    first = static_cast<std::byte*>(whole.data) + offset * element_size(whole.dtype);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 1) strides[axis] = 0;
    }
  }

  /// The address of its first element, in the memory of the kernel's device.
  void* first;
  Extents shape;
  Extents strides;
};

}  // namespace kiln
