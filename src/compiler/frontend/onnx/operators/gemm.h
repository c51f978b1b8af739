#pragma once

#include "compiler/frontend/onnx/node_context.h"

namespace kiln::frontend::onnx {

/// alpha * matmul(a, b). Integers take only a whole `alpha`.
Value scaled_matmul(double alpha, Value a, Value b);

/// An input that is a matrix, transposed if the attribute `flag` is set.
Value read_gemm_operand(const NodeContext& node, int index, std::string_view name,
                        std::string_view flag);

/// The result of a node with Gemm's attributes and inputs.
Value read_gemm(const NodeContext& node);

}  // namespace kiln::frontend::onnx
