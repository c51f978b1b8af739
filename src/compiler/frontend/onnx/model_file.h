#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>

#include "compiler/frontend/onnx/proto.h"

namespace kiln::frontend::onnx {

/// Parses a model that has a graph. For any other bytes, the error says what they seem to be.
ModelProto read_model_file(Bytes bytes);

/// Bytes, and the file that they lie in, if they do.
struct StoredBytes {
  Bytes bytes;
  std::shared_ptr<const MappedFile> file;
};

/// The files beside a model that hold its tensors. Each is mapped once.
class ExternalData {
 public:
  using Map = std::shared_ptr<const MappedFile> (*)(const std::filesystem::path&);

  ExternalData(std::filesystem::path model, Map map) : model_(std::move(model)), map_(map) {}

  /// Maps each file that the model names, unless this has been done. A file that cannot be mapped
  /// is an error only for the tensors in it.
  void find_files(const ModelProto& model);

  /// Throws unless `entry` names `size` bytes of a file in the model's folder.
  StoredBytes find(const TensorProto::External& entry, size_t size);

 private:
  std::filesystem::path confine(std::string_view location) const;

  void find_files(const GraphProto& graph);
  void find_files(const std::vector<AttributeProto>& attributes);
  void find_file(const TensorProto& tensor);

  struct File {
    std::shared_ptr<const MappedFile> mapping;
    std::string error;
  };

  std::filesystem::path model_;
  Map map_;
  std::map<std::string, File, std::less<>> files_;
};

/// An ONNX file and its external data.
struct ModelFiles {
  static ModelFiles open(const std::filesystem::path& path);
  /// The result no longer depends on any file.
  static ModelFiles snapshot(const std::filesystem::path& path);

  std::shared_ptr<const MappedFile> model;
  ExternalData external;
};

}  // namespace kiln::frontend::onnx
