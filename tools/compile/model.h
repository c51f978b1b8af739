#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "kiln/compiler.h"
#include "support/options.h"

namespace kiln::tool {

/// An ONNX file and how to compile it, or the files of a package.
struct ModelArguments {
  std::vector<std::string> files;
  CompileOptions options;
  /// The options that need files read, which waits until the line is known to be right.
  std::vector<std::function<void(CompileOptions&)>> deferred;
  /// The options for compiling that were given, such as "--dim".
  std::set<std::string> given;
};

/// `kOnnxToRead` leaves out the options that only shape a package.
enum class Takes { kOnnx, kOnnxToRead, kOnnxOrPackage };

/// Adds MODEL, and the options for compiling.
void add_model_options(const Command& command, Takes takes, ModelArguments& model);

bool is_package(const ModelArguments& model);

/// Throws if the model is a package.
const std::string& onnx_file(const ModelArguments& model);

CompileOptions compile_options(const ModelArguments& model);

/// The default for a model's package, in the current folder.
std::string package_name(const std::filesystem::path& model);

/// Loads or compiles it.
Package open_model(const ModelArguments& model, bool for_generation = false);

}  // namespace kiln::tool
