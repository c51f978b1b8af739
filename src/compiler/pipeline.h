#pragma once

#include <memory>

#include "kiln/compiler.h"
#include "lower/backend.h"
#include "onnx/import.h"

namespace kiln {

/// The backend that the options name.
std::unique_ptr<Backend> make_backend(const CompileOptions& options);

/// Runs the backend's graph passes, and checks that it can run what is left.
void optimize(Graph& graph, const Backend& backend);

/// Lowers an optimized model, whose constants it may replace.
Package lower(onnx::ImportedModel& model, const Backend& backend);

}  // namespace kiln
