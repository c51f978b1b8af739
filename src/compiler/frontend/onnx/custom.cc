#include "compiler/frontend/onnx/custom.h"

#include <algorithm>

#include "common/plugins/definition.h"
#include "compiler/frontend/errors.h"
#include "compiler/frontend/onnx/operators.h"
#include "compiler/frontend/onnx/proto.h"
#include "compiler/ops/custom.h"

namespace kiln::frontend::onnx {
namespace {

/// The node's values, or else the default. `Raw` is how the plugin holds a `T`.
template <class T, class Raw = T>
std::vector<T> values_of(const NodeContext& node, const kiln_plugin_attribute& declared) {
  if (declared.type >= KILN_PLUGIN_ATTRIBUTE_FLOATS) {
    if (auto list = node.find<std::vector<T>>(declared.name)) return *std::move(list);
  } else if (auto value = node.find<T>(declared.name)) {
    return {*std::move(value)};
  }
  if (declared.required != 0) fail("attribute '{}' is missing", declared.name);
  const std::span defaults(static_cast<const Raw*>(declared.values), declared.count);
  return {defaults.begin(), defaults.end()};
}

CustomAttribute read_attribute(const NodeContext& node, const kiln_plugin_attribute& declared) {
  CustomAttribute attribute{declared.name, declared.type};
  if (declared.type == KILN_PLUGIN_ATTRIBUTE_FLOAT ||
      declared.type == KILN_PLUGIN_ATTRIBUTE_FLOATS) {
    attribute.floats = values_of<float>(node, declared);
  } else if (declared.type == KILN_PLUGIN_ATTRIBUTE_INT ||
             declared.type == KILN_PLUGIN_ATTRIBUTE_INTS) {
    attribute.ints = values_of<int64_t>(node, declared);
  } else {
    attribute.strings = values_of<std::string, const char*>(node, declared);
  }
  for (const std::string& text : attribute.strings) {
    if (text.find('\0') == std::string::npos) continue;
    fail("attribute '{}' holds a zero byte, which would end it for the plugin", declared.name);
  }
  return attribute;
}

void check_attribute_names(const NodeContext& node, const kiln_plugin_operator& definition) {
  Names known;
  for (const kiln_plugin_attribute& declared : attributes_of(definition))
    known.push_back(declared.name);
  for (const AttributeProto& given : node.proto().attributes) {
    if (std::ranges::count(known, given.name) > 0) continue;
    fail("the operator has no attribute '{}'{}", given.name,
         known.empty() ? "" : ", only " + quoted_list({known.begin(), known.end()}));
  }
}

}  // namespace

void check_not_built_in(const Plugins& plugins) {
  for (const auto& [plugin, definition] : plugins.operators()) {
    for (const Operator& own : operators()) {
      if (own.name != definition->name || own.domain != definition->domain) continue;
      fail("plugin '{}' defines the operator {}, which Kiln has built in; give it another domain",
           plugin, operator_text(*definition));
    }
  }
}

Values import_custom(const NodeContext& node, const PluginOperator& op) {
  const kiln_plugin_operator& definition = *op.definition;
  Values inputs(definition.input_count);
  for (int i = 0; i < node.input_count(); ++i) {
    const Value input = node.optional_input(i);
    if (!input) continue;
    if (i >= std::ssize(inputs)) {
      fail("it has {} inputs, but the operator takes {}", node.input_count(), inputs.size());
    }
    inputs[i] = input;
  }
  check_attribute_names(node, definition);
  Custom custom{std::string(op.plugin), definition.domain, definition.name, definition.version};
  custom.definition = &definition;
  for (const kiln_plugin_attribute& declared : attributes_of(definition)) {
    custom.attributes.push_back(read_attribute(node, declared));
  }
  return node.graph().add_all(std::move(custom), std::move(inputs));
}

}  // namespace kiln::frontend::onnx
