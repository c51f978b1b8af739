#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "kiln/gradients.h"
#include "kiln/package.h"
#include "kiln/partition.h"
#include "kiln/quantize.h"
#include "kiln/tensor.h"

namespace kiln {

struct CompileOptions {
  /// "cpu", "opencl", "cuda", or "reference" for plain kernels and no optimization.
  std::string backend = "cpu";
  /// Fixes dynamic axes by name. An axis that the model leaves unnamed is called "INPUT:AXIS".
  std::map<std::string, int64_t> dims;
  /// Shapes for inputs whose rank the model does not give, with `Axis::kDynamic` for any size.
  std::map<std::string, std::vector<int64_t>> input_shapes;
  /// Inputs that become constants.
  std::map<std::string, Tensor> frozen_inputs;
  /// Keeps weights at their own size, where a larger form (Winograd's) would run faster.
  bool favor_size = false;
  /// Initializers that stay in their own shape, as inputs of a load program that folds and packs
  /// them. Other values can then take their place with no recompiling.
  std::set<std::string> replaceable;
  /// Adds every float initializer that is not a scalar.
  bool all_replaceable = false;
  /// How many times a `Session` runs the main program each time that it is asked to.
  int repeats = 1;
  std::optional<Gradients> gradients;
  std::optional<Training> training;
  QuantizeOptions quantize;
  PartitionOptions partition;
  /// Shared libraries that add operators: see <kiln/plugin.h>. A runner must be given them too.
  std::vector<std::filesystem::path> plugins;
};

/// Compiles an ONNX file. The same model and options always give the same package.
Package compile(const std::filesystem::path& model, const CompileOptions& options = {});

/// Compiles a serialized ONNX model, which cannot have external data.
Package compile_bytes(std::span<const std::byte> model, const CompileOptions& options = {});

/// An ONNX file's initializers. As tensor blobs, they are a checkpoint for a package of that model.
std::map<std::string, Tensor> read_weights(const std::filesystem::path& model);

}  // namespace kiln
