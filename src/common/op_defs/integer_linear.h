#pragma once

#include "common/op_defs/window.h"

// Exact int32 sums of products of int8 or uint8 tensors. Both ops take (a, b, a's zero point, b's
// zero point). A zero point is optional, has its tensor's type, and broadcasts against it.

namespace kiln {

struct MatMulInteger {
  static constexpr std::string_view kName = "matmul_integer";
};

/// The image's zero point is a scalar, and fills the padding.
struct ConvInteger : Conv {
  static constexpr std::string_view kName = "conv_integer";
};

}  // namespace kiln
