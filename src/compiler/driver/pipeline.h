#pragma once

#include <memory>

#include "compiler/driver/assemble.h"
#include "compiler/lower/backend.h"
#include "kiln/compiler.h"

namespace kiln {

/// The backend that the options name.
std::shared_ptr<Backend> make_backend(const CompileOptions& options, const Registry& registry);

/// Runs the passes that suit every backend: it simplifies, and recognizes composite ops.
void prepare(Graph& graph);

/// Runs the backend's graph passes, and checks that it can run what is left.
void optimize(Graph& graph, const Backend& backend);

/// Lowers an optimized graph, whose constants it may replace. `state_inputs` are positions.
LoweredGraph lower(Graph& graph, const Backend& backend, const Indices& state_inputs = {});

/// Lowers an optimized model as one partition.
PackageContents lower(const frontend::ImportedModel& model, const Backend& backend);

}  // namespace kiln
