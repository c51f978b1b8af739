#include "compiler/frontend/onnx/fingerprint.h"

#include <algorithm>
#include <bit>

#include "common/base/error.h"
#include "common/base/hash.h"
#include "common/package/checksum.h"
#include "compiler/frontend/onnx/tensor_proto.h"

namespace kiln::frontend::onnx {
namespace {

uint64_t of_text(std::string_view text) { return checksum(std::as_bytes(std::span(text))); }

uint64_t of_names(const Names& names) {
  uint64_t hash = 0;
  for (const std::string_view name : names) hash = mix(hash, of_text(name));
  return hash;
}

/// Parts whose order means nothing are summed.
class Fingerprint {
 public:
  Fingerprint(std::shared_ptr<const MappedFile> file, ExternalData* external)
      : file_(std::move(file)), external_(external) {}

  std::string of_model(Bytes bytes) const {
    const ModelProto model = read_model_file(bytes);
    uint64_t hash = of_graph(*model.graph);
    for (const FunctionProto& function : model.functions) {
      hash += mix(of_text(function.name), of_graph(function.body));
    }
    return fmt::format("{:016x}", hash);
  }

 private:
  uint64_t of_graph(const GraphProto& graph) const {
    uint64_t hash = 0;
    for (const NodeProto& node : graph.nodes) hash += of_node(node);
    for (const TensorProto& tensor : graph.initializers) {
      hash += mix(of_text(tensor.name), of_tensor(tensor));
    }
    return hash;
  }

  uint64_t of_node(const NodeProto& node) const {
    uint64_t hash = mix(mix(of_text(node.op_type), of_names(node.inputs)), of_names(node.outputs));
    for (const AttributeProto& attribute : node.attributes) {
      if (node.op_type == "Constant" && attribute.name.starts_with("value_int")) continue;
      hash += mix(of_text(attribute.name), of_attribute(attribute));
    }
    return mix(hash, 0);
  }

  uint64_t of_attribute(const AttributeProto& attribute) const {
    if (attribute.graph) return of_graph(*attribute.graph);
    if (attribute.tensor) return of_tensor(*attribute.tensor);
    uint64_t hash = mix(mix(std::bit_cast<uint32_t>(attribute.f), attribute.i),
                        mix(of_text(attribute.s), of_names(attribute.strings)));
    for (const float value : attribute.floats) hash = mix(hash, std::bit_cast<uint32_t>(value));
    for (const int64_t value : attribute.ints) hash = mix(hash, value);
    return hash;
  }

  uint64_t of_tensor(const TensorProto& proto) const {
    const DType dtype = dtype_from_onnx(proto.data_type);
    if (dtype == DType::kInt32 || dtype == DType::kInt64 || dtype == DType::kBool ||
        dtype == DType::kString || proto.sparse_indices) {
      return 0;
    }
    const Tensor tensor = decode_tensor(proto, file_, external_);
    const Bytes bytes(static_cast<const std::byte*>(tensor.data()), tensor.byte_size());
    const size_t width = std::min(element_size(dtype), bytes.size());
    const bool is_uniform = std::equal(bytes.begin() + width, bytes.end(), bytes.begin());
    return checksum(is_uniform ? bytes.first(width) : bytes);
  }

  std::shared_ptr<const MappedFile> file_;
  ExternalData* external_;
};

}  // namespace

std::string fingerprint(const StoredBytes& model, ExternalData* external) {
  return Fingerprint(model.file, external).of_model(model.bytes);
}

}  // namespace kiln::frontend::onnx
