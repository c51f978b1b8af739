#pragma once

#include "compiler/frontend/onnx/node_context.h"

namespace kiln::frontend::onnx {

/// The result of a node with Conv's attributes and its first three inputs.
Value read_convolution(const NodeContext& node);

}  // namespace kiln::frontend::onnx
