#include "common/base/convert.h"
#include "compiler/frontend/onnx/node_context.h"

namespace kiln::frontend::onnx {
namespace {

Tensor constant_of(const NodeContext& node) {
  for (const std::string_view name : {"value", "sparse_value"}) {
    if (auto tensor = node.find<Tensor>(name)) return *std::move(tensor);
  }
  if (const auto x = node.find<float>("value_float")) return to_tensor<float>({*x}).reshaped({});
  if (const auto x = node.find<int64_t>("value_int")) return to_tensor<int64_t>({*x}).reshaped({});
  if (const auto x = node.find<std::string>("value_string")) return Tensor::of_strings({}, {*x});
  if (const auto list = node.find<std::vector<float>>("value_floats")) return to_tensor(*list);
  if (const auto list = node.find<Ints>("value_ints")) return to_tensor(*list);
  if (const auto list = node.find<std::vector<std::string>>("value_strings")) {
    return Tensor::of_strings({std::ssize(*list)}, *list);
  }
  fail("it has no value");
}

Values import_constant(const NodeContext& node) {
  return {node.graph().add_constant(constant_of(node))};
}

Values import_identity(const NodeContext& node) { return {node.input(0)}; }

}  // namespace

Operators constant_operators() {
  return {
      {"Constant", 1, import_constant},
      {"Identity", 1, import_identity},
  };
}

}  // namespace kiln::frontend::onnx
