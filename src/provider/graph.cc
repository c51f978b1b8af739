#include "provider/graph.h"

#include <set>

#include "common/base/dtype.h"

namespace kiln::provider {
namespace {

void describe_value(const OrtValueInfo* info, HostValue& value) {
  value.name = name_of(info);
  value.is_graph_output = get<bool>(ort().ValueInfo_IsGraphOutput, info);
  const auto* type = get<const OrtTypeInfo*>(ort().GetValueInfoTypeInfo, info);
  if (!type || get<ONNXType>(ort().GetOnnxTypeFromTypeInfo, type) != ONNX_TYPE_TENSOR) return;
  const auto* tensor = get<const OrtTensorTypeAndShapeInfo*>(ort().CastTypeInfoToTensorInfo, type);
  value.dtype = dtype_from_code(get<ONNXTensorElementDataType>(ort().GetTensorElementType, tensor));
  if (value.dtype == DType::kString) value.dtype.reset();
  if (has_rank(tensor)) value.shape = tensor;
  if (value.dtype && get<bool>(ort().ValueInfo_IsConstantInitializer, info)) {
    value.constant = get<const OrtValue*>(ort().ValueInfo_GetInitializerValue, info);
  }
}

std::map<std::string, int64_t> opsets_of(const OrtGraph* graph) {
  const auto count = get<size_t>(ort().Graph_GetNumOperatorSets, graph);
  std::vector<const char*> domains(count);
  std::vector<int64_t> versions(count);
  check(ort().Graph_GetOperatorSets(graph, domains.data(), versions.data(), count));
  std::map<std::string, int64_t> opsets;
  for (size_t i = 0; i < count; ++i) opsets[domains[i]] = versions[i];
  return opsets;
}

}  // namespace

std::string name_of(const OrtValueInfo* value) {
  return value ? get<const char*>(ort().GetValueInfoName, value) : "";
}

HostGraph::HostGraph(const OrtGraph* graph) : opsets(opsets_of(graph)) {
  const auto value_of = [&](const OrtValueInfo* info) -> HostValue* {
    if (name_of(info).empty()) return nullptr;
    const auto [found, is_new] = values.try_emplace(name_of(info));
    if (is_new) describe_value(info, found->second);
    return &found->second;
  };
  std::set<std::string> names = {""};
  for (const OrtNode* each : get_all(ort().Graph_GetNumNodes, ort().Graph_GetNodes, graph)) {
    HostNode& node =
        nodes.emplace_back(HostNode{each, nodes.size(), get<const char*>(ort().Node_GetName, each),
                                    get<const char*>(ort().Node_GetDomain, each),
                                    get<const char*>(ort().Node_GetOperatorType, each),
                                    get<size_t>(ort().Node_GetNumSubgraphs, each) > 0});
    while (!names.insert(node.name).second) node.name += fmt::format("#{}", node.index);

    auto inputs = get_all(ort().Node_GetNumInputs, ort().Node_GetInputs, each);
    const auto outer = get_all(ort().Node_GetNumImplicitInputs, ort().Node_GetImplicitInputs, each);
    inputs.insert(inputs.end(), outer.begin(), outer.end());
    for (const OrtValueInfo* input : inputs) {
      HostValue* value = value_of(input);
      if (value) value->readers.push_back(&node);
      node.inputs.push_back(value);
    }
    for (const auto* output : get_all(ort().Node_GetNumOutputs, ort().Node_GetOutputs, each)) {
      HostValue* value = value_of(output);
      if (value) value->producer = &node;
      node.outputs.push_back(value);
    }
  }
}

}  // namespace kiln::provider
