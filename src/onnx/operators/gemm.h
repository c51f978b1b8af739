#pragma once

#include "onnx/node_context.h"

namespace kiln::onnx {

/// alpha * matmul(a, b), scaled at compile time if `b` is a weight.
Value scaled_matmul(double alpha, Value a, Value b);

/// The result of a node with Gemm's attributes and inputs.
Value read_gemm(const NodeContext& node);

}  // namespace kiln::onnx
