#pragma once

#include <map>
#include <string>
#include <vector>

#include "kiln/compiler.h"
#include "kiln/io.h"
#include "kiln/package.h"

namespace kiln::tool {

/// An ONNX file and how to compile it, or the files of a package.
struct ModelArguments {
  std::vector<std::string> files;
  /// All but the frozen inputs, which are not read yet.
  CompileOptions options;
  std::map<std::string, std::string> frozen_files;
  bool backend_given = false;
};

struct InputArguments {
  /// Each is NAME=FILE.
  std::vector<std::string> assignments;
  ImageOptions image;
};

bool is_package(const ModelArguments& model);

/// Throws if the model is a package.
const std::string& onnx_file(const ModelArguments& model);

CompileOptions compile_options(const ModelArguments& model);

/// Loads or compiles it.
Package open_model(const ModelArguments& model);

/// Names that the package lacks are kept, for the runner to refuse.
NamedData read_inputs(const InputArguments& arguments, const Package& package);

}  // namespace kiln::tool
