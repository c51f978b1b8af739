#pragma once

#include "compiler/frontend/model.h"
#include "kiln/compiler.h"

namespace kiln {

/// Keeps the importer from folding the initializers that are differentiated or overwritten.
frontend::ImportOptions with_variables(frontend::ImportOptions import,
                                       const CompileOptions& options);

/// Adds the gradients and the training step that the options ask for, if any.
void differentiate(frontend::ImportedModel& model, const CompileOptions& options);

}  // namespace kiln
