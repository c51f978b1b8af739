#include "compiler/frontend/onnx/model_info.h"

#include <unordered_set>

#include "common/base/dtype.h"

namespace kiln::frontend::onnx {
namespace {

std::string type_notation(const TypeProto& type) {
  using enum TypeProto::Form;
  const std::optional<DType> dtype = dtype_from_code(type.data_type);
  const std::string held = type.element ? type_notation(*type.element) : "";
  switch (type.form) {
    case kTensor: return dtype ? fmt::format("tensor({})", dtype_name(*dtype)) : "";
    case kMap: return dtype ? fmt::format("map({},{})", dtype_name(*dtype), held) : "";
    case kSequence: return fmt::format("seq({})", held);
    case kOptional: return fmt::format("optional({})", held);
    case kUnknown: break;
  }
  return "";
}

DeclaredValue declared_value(const ValueInfoProto& value) {
  DeclaredValue declared{std::string(value.name), type_notation(value.type)};
  const bool is_optional = value.type.form == TypeProto::Form::kOptional && value.type.element;
  const TypeProto& held = is_optional ? *value.type.element : value.type;
  if (held.form == TypeProto::Form::kTensor && !held.shape) return declared;
  std::vector<Axis>& shape = declared.shape.emplace();
  if (!held.shape) return declared;
  for (const auto& [size, name] : *held.shape) {
    shape.push_back(size >= 0 ? Axis{.size = size}
                              : Axis{.size = Axis::kDynamic, .name = std::string(name)});
  }
  return declared;
}

}  // namespace

ModelMetadata metadata_of(const ModelProto& model) {
  const GraphProto& graph = model.graph.value();
  ModelMetadata metadata;
  metadata.producer_name = model.producer_name;
  metadata.domain = model.domain;
  metadata.description = model.doc_string;
  metadata.version = model.model_version;
  metadata.graph_name = graph.name;
  metadata.graph_description = graph.doc_string;
  for (const auto& [key, value] : model.metadata_props)
    metadata.properties[std::string(key)] = value;
  return metadata;
}

ModelInfo info_of(const ModelProto& model) {
  const GraphProto& graph = model.graph.value();
  ModelInfo info{metadata_of(model)};
  std::unordered_set<std::string_view> initialized;
  for (const TensorProto& tensor : graph.initializers) initialized.insert(tensor.name);
  for (const ValueInfoProto& input : graph.inputs) {
    info.inputs.emplace_back(declared_value(input)).has_default = initialized.contains(input.name);
  }
  for (const ValueInfoProto& output : graph.outputs) info.outputs.push_back(declared_value(output));
  for (const NodeProto& node : graph.nodes) info.operators.emplace(node.op_type);
  return info;
}

}  // namespace kiln::frontend::onnx
