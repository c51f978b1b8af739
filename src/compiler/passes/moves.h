#pragma once

#include "compiler/ops/elementwise.h"
#include "compiler/ops/quantize.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/window.h"

namespace kiln {

/// Whether each element of the result is one of its only input's, picked by place or by size. Such
/// an op commutes with quantizing.
inline bool picks_elements(const Op& op) {
  const auto* pool = op.as<Pool>();
  return op.as<Reshape>() || op.as<Transpose>() || op.as<Slice>() ||
         (pool && pool->fn == Pool::Fn::kMax);
}

/// Whether each element of the result comes from those at its own place in the broadcast inputs.
inline bool is_elementwise(const Op& op) {
  return op.as<Unary>() || op.as<Binary>() || op.as<Select>() || op.as<Cast>();
}

/// Whether it is a `Quantize` or a `Dequantize` with one scale, and so treats all elements alike.
inline bool converts_per_tensor(const Node& node) {
  return (node.op().as<Quantize>() || node.op().as<Dequantize>()) && node.input(1).rank() == 0;
}

}  // namespace kiln
