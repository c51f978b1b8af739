#pragma once

#include <limits>

#include "common/op_defs/attributes.h"
#include "common/op_defs/elementwise_program.h"

// Parts that the fused ops of several backends have in common.

namespace kiln {

/// What follows a matmul or a convolution: post(clamp(sums + bias + residual, low, high)).
struct EpilogueAttrs {
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
  /// Has one input, and may have no steps.
  ElementwiseProgram post;

  bool clamps() const { return low != EpilogueAttrs().low || high != EpilogueAttrs().high; }
  void fields(auto& visit) { visit("low", low), visit("high", high), visit("post", post); }
};

/// A tensor read where it lies inside another. Offsets and strides count elements.
struct StridedView {
  Dim offset;
  Dims shape;
  Dims strides;
  void fields(auto& visit) {
    visit("offset", offset), visit("shape", shape), visit("strides", strides);
  }
};

}  // namespace kiln
