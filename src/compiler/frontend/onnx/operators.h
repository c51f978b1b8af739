#pragma once

#include "compiler/frontend/onnx/node_context.h"

namespace kiln::frontend::onnx {

/// Every operator that Kiln imports.
const Operators& operators();

}  // namespace kiln::frontend::onnx
