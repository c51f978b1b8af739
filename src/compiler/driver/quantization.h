#pragma once

#include "compiler/frontend/onnx/import.h"
#include "kiln/compiler.h"

namespace kiln {

/// Quantizes a model that has just been imported, if the options ask for that.
void quantize_model(const onnx::ImportedModel& model, const CompileOptions& options);

}  // namespace kiln
