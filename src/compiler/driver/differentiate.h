#pragma once

#include "compiler/frontend/onnx/import.h"
#include "kiln/compiler.h"

namespace kiln {

/// Keeps the importer from folding the initializers that are differentiated or overwritten.
onnx::ImportOptions with_variables(onnx::ImportOptions import, const CompileOptions& options);

/// Adds the gradients and the training step that the options ask for, if any.
void differentiate(onnx::ImportedModel& model, const CompileOptions& options);

}  // namespace kiln
