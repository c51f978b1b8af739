#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/blob.h"
#include "kiln/metadata.h"

namespace kiln {

/// One instruction, as `kiln inspect` lists it.
struct Layer {
  std::string node;    ///< The name of the model's node that it came from.
  std::string kernel;  ///< Such as "cpu.conv".
  /// Tensor names, made unique.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  /// Of the first output, such as "float32[batch, 7, 7, 512]".
  std::string type;
  /// An index into `Package::partitions()`.
  int partition = 0;
};

struct PackageContents;

/// A compiled model. It is immutable, cheap to copy, and safe to share between threads.
class Package {
 public:
  /// Reads the package's files and checks them whole. They are not needed afterwards, unless the
  /// options share their pages. Of two values for a replaceable weight, the later counts, so a
  /// checkpoint goes last.
  static Package load(const std::filesystem::path& file, const LoadOptions& options = {});
  static Package load(const std::vector<std::filesystem::path>& files,
                      const LoadOptions& options = {});
  /// From the contents of a package's file, which are copied.
  static Package from_bytes(std::span<const std::byte> bytes);
  static Package from_blobs(const std::vector<Blob>& blobs);

  /// Whether the file begins as a package does.
  static bool is_package_file(const std::filesystem::path& file);

  /// Writes one file, which appears whole or not at all.
  void save(const std::filesystem::path& file) const;
  /// Writes the weights apart: the replaceable ones if there are any, and otherwise all. The two
  /// files form a pair, and loading refuses a half of another.
  void save(const std::filesystem::path& file, const std::filesystem::path& weights_file) const;

  /// What `save` would write.
  std::vector<std::byte> to_bytes() const;
  std::vector<Blob> blobs() const;

  const ModelMetadata& model_metadata() const;

  /// If it was compiled from a folder: the contents of that one's tokenizer, chat template and
  /// configuration, by paths such as "tokenizer.json".
  const std::map<std::string, std::string>& files() const;

  /// The main program's anchors, in the model's order.
  const std::vector<Anchor>& inputs() const;
  const std::vector<Anchor>& outputs() const;

  const std::vector<Anchor>& anchors() const;
  const std::vector<Program>& programs() const;
  const std::vector<Partition>& partitions() const;

  /// A package that has only this partition, and only its weights. The partitions of one package
  /// agree on the names of what passes between them, and keep the model's for its inputs and
  /// outputs, so running them in order with one growing set of named values runs the model.
  Package extract_partition(std::string_view name) const;

  /// The same package on other GPUs. Of each backend's, the one with the lowest number moves to
  /// device `numbers[0]`, the next to `numbers[1]`, and so on.
  Package on_gpus(const std::vector<int>& numbers) const;

  /// The main program's instructions, in order.
  std::vector<Layer> layers() const;

  /// The names of the plugins that a runner must be given, sorted.
  std::vector<std::string> plugins() const;

  /// Whether a run can throw `NeedsSpecialization`.
  bool has_assumptions() const;

 private:
  friend Package make_package(PackageContents contents);
  friend const PackageContents& contents_of(const Package& package) { return *package.contents_; }
  explicit Package(std::shared_ptr<const PackageContents> contents);

  std::shared_ptr<const PackageContents> contents_;
  std::vector<Anchor> inputs_;
  std::vector<Anchor> outputs_;
};

}  // namespace kiln
