#pragma once

#include "onnx/node_context.h"

namespace kiln::onnx {

/// alpha * matmul(a, b). Integers take only a whole `alpha`.
Value scaled_matmul(double alpha, Value a, Value b);

/// The result of a node with Gemm's attributes and inputs.
Value read_gemm(const NodeContext& node);

}  // namespace kiln::onnx
