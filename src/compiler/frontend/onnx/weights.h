#pragma once

#include "compiler/frontend/onnx/import.h"
#include "compiler/frontend/onnx/scope.h"

namespace kiln::frontend::onnx {

/// Defines the chosen initializers as inputs, which must follow the model's own, and lists them.
void define_weights(Scope& scope, const ImportOptions& options, ImportedModel& model);

}  // namespace kiln::frontend::onnx
