#pragma once

#include "ir/graph.h"
#include "opset/window.h"

// Exact int32 products of 8-bit tensors. float32 holds every integer up to 2^24, so they run on the
// float kernels, in pieces so short that no partial sum can pass that.

namespace kiln {

/// An int8 or uint8 tensor that stands for `values - zero_point`.
struct ShiftedBytes {
  Value values;
  /// Null, or of the same type, and broadcasts against `values`.
  Value zero_point;

  Value difference(DType dtype) const;
};

Value integer_matmul(const ShiftedBytes& a, const ShiftedBytes& b);

/// The layout is channels-first.
Value integer_conv(const Conv& op, const ShiftedBytes& x, const ShiftedBytes& filter);

}  // namespace kiln
