#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "base/file.h"
#include "ir/graph.h"
#include "kiln/compiler.h"

namespace kiln::onnx {

struct ImportedModel {
  /// Its inputs carry the model's names. Its constants may be views of the model's mapped files,
  /// which they keep open.
  std::unique_ptr<Graph> graph;
  std::vector<std::string> output_names;
};

/// Uses `dims`, `input_shapes` and `frozen_inputs` of the options. Errors do not name the file.
ImportedModel import_file(const std::filesystem::path& path, const CompileOptions& options,
                          Folder folder);

/// The result does not refer to `bytes`.
ImportedModel import_bytes(Bytes bytes, const CompileOptions& options, Folder folder);

}  // namespace kiln::onnx
