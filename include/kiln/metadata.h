#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "kiln/datum.h"

namespace kiln {

/// What a model's author says of it. The fields are ONNX's.
struct ModelMetadata {
  std::string producer_name;
  std::string domain;
  std::string description;
  std::optional<int64_t> version;
  std::string graph_name;
  std::string graph_description;
  std::map<std::string, std::string> properties;

  bool operator==(const ModelMetadata&) const = default;
};

struct Axis {
  static constexpr int64_t kDynamic = -1;
  int64_t size = kDynamic;
  /// For an axis that is dynamic in the model: the name that `CompileOptions::dims` knows an
  /// input's by, or the formula of an output's.
  std::string name;
  /// For an input's axis: a node through which the entries along it change one another's results,
  /// if the compiler saw one. Requests cannot be batched along such an axis.
  std::string mixed_by;
};

/// A named point where data enters or leaves a package. A replaceable weight is an input of the
/// load program, and a tensor blob of the same name holds its value.
struct Anchor {
  enum class Direction : uint8_t { kInput = 0, kOutput = 1 };

  std::string name;
  Direction direction = Direction::kInput;
  Kind kind = Kind::kTensor;
  bool optional = false;
  /// Of the tensor, of a sequence's tensors, or of a map's values.
  DType dtype = DType::kFloat32;
  /// Of a map's keys.
  DType key_dtype = DType::kInt64;
  /// Empty for a scalar, and for whatever is not a plain tensor.
  std::vector<Axis> shape;
  /// Unique in the package, as the name is not: a trained weight is both loaded and saved.
  std::string handle;
  /// The indices of the programs that use it.
  std::vector<int> programs;
  /// Whether each replica has data of its own. Weights are shared.
  bool per_replica = true;
  /// How many values pass through it when a `Session` runs its program once.
  int repeats = 1;
  /// Whether the load program leaves the weight in host memory, where it is read when needed.
  bool stays_on_host = false;
  /// Whether an output's rank differs from run to run, as after a Squeeze of a dynamic axis.
  /// `shape` is then the one of the highest rank.
  bool rank_varies = false;
  /// Whether it is the input that `CompileOptions::padding_mask` named.
  bool is_padding_mask = false;
  /// Whether it is that input, or one whose first two axes that one masks.
  bool is_padded = false;
};

/// Something that a package can run.
struct Program {
  /// Load programs run once, main programs compute, and save programs read state back.
  enum class Role : uint8_t { kLoad = 0, kMain = 1, kSave = 2 };

  std::string name;
  Role role = Role::kMain;
  /// Indices of anchors, in the model's order.
  std::vector<int> inputs;
  std::vector<int> outputs;
};

/// "load", "main" or "save".
constexpr const char* role_name(Program::Role role) {
  return role == Program::Role::kLoad ? "load" : role == Program::Role::kMain ? "main" : "save";
}

/// What the device file says of a partition and of its device.
struct Placement {
  /// Which of its backend's GPUs the device is.
  int index = 0;
  /// The cores that a CPU device keeps to, if any.
  std::vector<int> cores;
  /// With 0, one for each of those cores, or else an equal share of the runner's.
  int threads = 0;
  /// Of the device, or 0 if the file gives none.
  uint64_t memory_limit = 0;
  /// How many requests the partition runs at once. Without a device file it is 0, for any number.
  int contexts = 0;
  /// If not 0, each of those has so many threads of its own.
  int execution_units = 0;
};

/// What the compiler expects of a partition, with each dynamic size at its bound.
struct Forecast {
  uint64_t weight_bytes = 0;
  /// These three are for one request.
  uint64_t input_bytes = 0;
  uint64_t output_bytes = 0;
  double seconds = 0;
  /// Why it is cut where it is, and lies on its device. Empty if the partitioner had no part.
  std::string reason;
};

/// The part of a model that runs on one device.
struct Partition {
  std::string name;
  std::string device;
  std::string backend;
  /// Weights and planned activations, with each dynamic size that has no bound counted as 1.
  uint64_t memory_bytes = 0;
  /// If it is a copy, which shares out another's requests, the index of that other.
  int copy_of = -1;
  Placement placement;
  Forecast forecast;
};

/// What a package says of itself.
struct Metadata {
  std::vector<Anchor> anchors;
  std::vector<Program> programs;
  std::vector<Partition> partitions;
  /// Empty in a package from Kiln 0.1.0.
  ModelMetadata model;
};

}  // namespace kiln
