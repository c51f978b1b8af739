#pragma once

#include <filesystem>
#include <functional>

#include "kiln/compiler.h"
#include "onnx/import.h"

namespace kiln {

/// Imports one model, from wherever it is, as often as it is called.
using ModelSource = std::function<onnx::ImportedModel(const onnx::ImportOptions&)>;

/// Each refers to its argument. Errors do not name the file.
ModelSource model_in_file(const std::filesystem::path& file);
ModelSource model_in_bytes(Bytes bytes);

/// Imports the model, and does all that the options ask for before a backend sees it.
onnx::ImportedModel read_model(const ModelSource& source, const CompileOptions& options);
/// The same, but for quantizing.
onnx::ImportedModel read_float_model(const ModelSource& source, const CompileOptions& options);

Package compile(const ModelSource& source, const CompileOptions& options);

}  // namespace kiln
