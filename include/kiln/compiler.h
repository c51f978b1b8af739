#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "kiln/gradients.h"
#include "kiln/package.h"
#include "kiln/partition.h"
#include "kiln/quantize.h"
#include "kiln/tensor.h"

namespace kiln {

namespace frontend::onnx {
struct ModelFiles;
}

/// A private copy of an ONNX file and its external data, to compile whatever becomes of the files.
/// It lies in the folder for temporary files, under no name. It is cheap to copy.
class ModelSnapshot {
 public:
  explicit ModelSnapshot(const std::filesystem::path& file);

  const std::filesystem::path& path() const { return path_; }

 private:
  friend const frontend::onnx::ModelFiles& files_of(const ModelSnapshot& model) {
    return *model.files_;
  }

  std::filesystem::path path_;
  std::shared_ptr<const frontend::onnx::ModelFiles> files_;
};

/// An ONNX model: a file, a snapshot of one, or a serialized model, which cannot have external
/// data. A path may also be a model's folder. Nothing refers to the bytes once the call that takes
/// them has returned.
using ModelSource = std::variant<std::filesystem::path, std::span<const std::byte>, ModelSnapshot>;

struct CompileOptions {
  /// "cpu", "opencl", "cuda", or "reference" for plain kernels and no optimization.
  std::string backend = "cpu";
  /// Fixes dynamic axes by name. An axis that the model leaves unnamed is called "INPUT:AXIS".
  std::map<std::string, int64_t> dims;
  /// Shapes for inputs whose rank the model does not give, with `Axis::kDynamic` for any size.
  std::map<std::string, std::vector<int64_t>> input_shapes;
  /// Inputs that become constants.
  std::map<std::string, Tensor> frozen_inputs;
  /// Stores weights at their own size. Where a larger form (Winograd's) runs faster, that is made
  /// as the package loads.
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
  /// Spreads the model over these devices, in place of `backend`.
  std::optional<DeviceFile> devices;
  /// The largest sizes that a run may give to dynamic axes, named as in `dims`. A node's name
  /// bounds the sizes that it finds as it runs. Memory is planned for these.
  std::map<std::string, int64_t> max_dims;
  /// How many partitions compile at once, or 0 for one on each core. It never changes the package.
  int jobs = 0;
  /// Shared libraries that add operators: see <kiln/plugin.h>. A runner must be given them too.
  std::vector<std::filesystem::path> plugins;
  /// Values to use for these initializers, of the model's own types and shapes. Their data need not
  /// be in the model's files. They must not change while `compile` runs.
  std::map<std::string, Tensor> initializers;
  /// Seeds the random nodes that have no seed of their own, so that each runner repeats the same
  /// series of results.
  std::optional<int64_t> seed;

  /// Lets two axes that the model gives one name differ where they meet, so that one may be 1 and
  /// broadcast. Fewer layers can then be fused.
  bool ignore_axis_names = false;
  /// Whether a decoder also gets the program that a `Generator` runs. The two share their weights,
  /// but it takes as long again to compile.
  bool for_generation = true;
  /// An input [batch, length] whose zeros mark the positions that are not wanted. They are not
  /// computed, and outputs have zeros there. Compiling fails if real positions could depend on
  /// them.
  std::optional<std::string> padding_mask;
  /// With bfloat16, matmuls, convolutions and attention multiply in that and sum in float32, but
  /// for those that are quantized or that `quantize` keeps in float. By default it is float32, or
  /// what `tune` wrote in the profile.
  std::optional<DType> compute_type;
};

/// The same model and options always give the same package.
Package compile(const ModelSource& model, const CompileOptions& options = {});

/// The model's layers, in the order that they run, and what `options.quantize` does to each.
std::vector<QuantizableLayer> quantizable_layers(const ModelSource& model,
                                                 const CompileOptions& options);

/// An ONNX file's initializers. As tensor blobs, they are a checkpoint for a package of that model.
std::map<std::string, Tensor> read_weights(const std::filesystem::path& model);

}  // namespace kiln
