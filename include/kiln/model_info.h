#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "kiln/compiler.h"
#include "kiln/metadata.h"

namespace kiln {

/// An input or output as a model declares it, which may say less than a package's anchor does.
struct DeclaredValue {
  std::string name;
  /// In ONNX's notation with Kiln's element types, such as "seq(tensor(float32))". Empty if the
  /// model declares none.
  std::string type;
  /// A dynamic axis has the model's name for it, or none. Null for a tensor of unknown rank, and
  /// empty for what is no tensor.
  std::optional<std::vector<Axis>> shape;
  /// Whether an initializer gives the input a value.
  bool has_default = false;
};

struct ModelInfo {
  ModelMetadata metadata;
  std::vector<DeclaredValue> inputs;
  std::vector<DeclaredValue> outputs;
  /// The types of the main graph's nodes.
  std::set<std::string> operators;
};

/// Reads what a model says of itself. It compiles nothing, and reads no weights.
ModelInfo read_model_info(const ModelSource& model);

}  // namespace kiln
