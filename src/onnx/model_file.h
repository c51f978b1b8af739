#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>

#include "onnx/proto.h"

namespace kiln::onnx {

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
  explicit ExternalData(std::filesystem::path model) : model_(std::move(model)) {}

  /// Throws unless `entry` names `size` bytes of a file in the model's folder.
  StoredBytes find(const TensorProto::External& entry, size_t size);

 private:
  std::filesystem::path confine(std::string_view location) const;

  std::filesystem::path model_;
  std::map<std::string, std::shared_ptr<const MappedFile>> files_;
};

}  // namespace kiln::onnx
