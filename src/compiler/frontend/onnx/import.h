#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "common/base/file.h"
#include "compiler/frontend/model.h"
#include "compiler/frontend/onnx/model_file.h"

namespace kiln::frontend::onnx {

/// Errors do not name the file.
ImportedModel import_files(ModelFiles files, const ImportOptions& options, ConstantFolder folder);

/// The result does not refer to `bytes`.
ImportedModel import_bytes(Bytes bytes, const ImportOptions& options, ConstantFolder folder);

/// Copies of the outermost graph's initializers.
std::map<std::string, Tensor> read_weights(const std::filesystem::path& path);

}  // namespace kiln::frontend::onnx
