#pragma once

#include <cstdint>

#include "common/op_defs/shape.h"
#include "kernels/interface/kernel.h"

namespace kiln::portable {

/// Where the elements of a slice lie in its operand.
struct SliceView {
  int64_t first = 0;
  Extents strides;
};

/// Throws if the slice reaches outside its operand.
SliceView locate_slice(const Slice& op, const KernelCall& call);

}  // namespace kiln::portable
