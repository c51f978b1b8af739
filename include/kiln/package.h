#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "kiln/datum.h"

namespace kiln {

struct Axis {
  static constexpr int64_t kDynamic = -1;
  int64_t size = kDynamic;
  /// For a dynamic axis: the name that `CompileOptions::dims` knows an input's by, or the formula
  /// of an output's.
  std::string name;
};

/// A named point where data enters or leaves a package.
struct Anchor {
  enum class Direction : uint8_t { kInput, kOutput };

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
};

/// The part of a model that runs on one device.
struct Partition {
  std::string name;
  std::string device;
  std::string backend;
  /// Weights and planned activations, with each dynamic size counted as 1.
  uint64_t memory_bytes = 0;
};

/// Something that a package can run.
struct Program {
  /// Load programs run once, main programs compute, and save programs read state back.
  enum class Role : uint8_t { kLoad, kMain, kSave };

  std::string name;
  Role role = Role::kMain;
  /// Indices into `Package::anchors()`, in the model's order.
  std::vector<int> inputs;
  std::vector<int> outputs;
  /// An index into `Package::partitions()`.
  int partition = 0;
};

/// One instruction, as `kiln inspect` lists it.
struct Layer {
  std::string node;    ///< The name of the model's node that it came from.
  std::string kernel;  ///< Such as "cpu.conv".
  /// Tensor names, made unique.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  /// Of the first output, such as "float32[batch, 7, 7, 512]".
  std::string type;
};

struct PackageContents;

/// A compiled model. It is immutable, cheap to copy, and safe to share between threads.
class Package {
 public:
  /// Maps the package's files and checks them whole. They must not be overwritten in place while
  /// the package is in use; `save` replaces a file safely.
  static Package load(const std::filesystem::path& file);
  static Package load(const std::vector<std::filesystem::path>& files);

  /// Whether the file begins as a package does.
  static bool is_package_file(const std::filesystem::path& file);

  /// Writes one file, which appears whole or not at all.
  void save(const std::filesystem::path& file) const;

  /// The main program's anchors, in the model's order.
  const std::vector<Anchor>& inputs() const;
  const std::vector<Anchor>& outputs() const;

  const std::vector<Anchor>& anchors() const;
  const std::vector<Program>& programs() const;
  const std::vector<Partition>& partitions() const;

  /// The main program's instructions, in order.
  std::vector<Layer> layers() const;

  /// For Kiln's own use: `PackageContents` is not public.
  explicit Package(std::shared_ptr<const PackageContents> contents);
  const PackageContents& contents() const { return *contents_; }

 private:
  std::shared_ptr<const PackageContents> contents_;
  std::vector<Anchor> inputs_;
  std::vector<Anchor> outputs_;
};

}  // namespace kiln
