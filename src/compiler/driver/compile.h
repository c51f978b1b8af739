#pragma once

#include "common/base/error.h"
#include "compiler/frontend/model.h"
#include "kiln/compiler.h"

namespace kiln {

/// Runs `body`. If the model is a file, any error names it, as those of the functions below do not.
template <class Body>
auto with_model_context(const ModelSource& model, const Body& body) {
  const auto* snapshot = std::get_if<ModelSnapshot>(&model);
  const auto* file = snapshot ? &snapshot->path() : std::get_if<std::filesystem::path>(&model);
  return file ? with_context([&] { return file->string(); }, body) : body();
}

frontend::ImportOptions import_options(const CompileOptions& options);
frontend::ImportedModel import_model(const ModelSource& source,
                                     const frontend::ImportOptions& options);

/// Imports the model, and does all that the options ask for before a backend sees it, but for
/// skipping padding.
frontend::ImportedModel read_model(const ModelSource& source, const CompileOptions& options);
/// The same, but for quantizing.
frontend::ImportedModel read_float_model(const ModelSource& source, const CompileOptions& options);

/// If the options name a padding mask. Returns its name, and then those of the inputs that it
/// masks.
std::vector<std::string> skip_padding(Graph& graph, const CompileOptions& options);

}  // namespace kiln
