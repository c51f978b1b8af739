#pragma once

#include "compiler/frontend/model.h"
#include "kiln/compiler.h"

namespace kiln {

/// Quantizes a model that has just been imported, if the options ask for that.
void quantize_model(const frontend::ImportedModel& model, const CompileOptions& options);

}  // namespace kiln
