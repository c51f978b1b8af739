#include "onnx/scope.h"

#include <algorithm>

#include "onnx/errors.h"

namespace kiln::onnx {
namespace {

const AttributeProto* find_named(const std::vector<AttributeProto>& attributes,
                                 std::string_view name) {
  const auto found = std::ranges::find(attributes, name, &AttributeProto::name);
  return found == attributes.end() ? nullptr : &*found;
}

}  // namespace

Scope::Scope(const Scope& outer, Region& region)
    : model_(outer.model_), region_(region), outer_(&outer), call_(outer.call_) {}

void Scope::define(std::string_view name, Value value) {
  if (name.empty()) return;
  values_[name] = value;
  if (!value || !value.name().empty()) return;
  if (!call_) return value.set_name(std::string(name));
  // A function's results wait for the names that its caller gives them.
  const auto& results = call_->function.body.outputs;
  if (std::ranges::count(results, name, &ValueInfoProto::name) == 0) {
    value.set_name(call_->prefix + std::string(name));
  }
}

Value Scope::find(std::string_view name) const {
  if (name.empty()) return {};
  for (const Scope* scope = this; scope; scope = scope->outer_) {
    const auto found = scope->values_.find(name);
    if (found != scope->values_.end()) return region_.localize(found->second);
  }
  refuse("no input, initializer or node defines the tensor '{}'", name);
}

const AttributeProto* Scope::find_attribute(const NodeProto& node, std::string_view name) const {
  const AttributeProto* attribute = find_named(node.attributes, name);
  if (!attribute || attribute->reference.empty()) return attribute;
  if (!call_) refuse("attribute '{}' refers to a function's, but lies in no function", name);
  const AttributeProto* given = call_->caller.find_attribute(call_->node, attribute->reference);
  if (!given) given = find_named(call_->function.defaults, attribute->reference);
  if (given && given->graph) refuse("passing a graph to a function is not supported");
  return given;
}

Values Scope::import_graph(const GraphProto& graph, Sequel sequel) {
  for (const TensorProto& initializer : graph.initializers) {
    if (values_.contains(initializer.name)) continue;
    define(initializer.name, region_.graph().add_constant(model_.tensor(initializer)));
  }
  return import_nodes(graph.nodes, graph.output_names(), sequel);
}

Values Scope::import_nodes(Nodes nodes, const Names& wanted, Sequel sequel) {
  for (const NodeProto& node : nodes) define_outputs(node, import_node(node, kNoSequel));
  Values results;
  for (const std::string_view name : wanted) results.push_back(find(name));
  return sequel(region_, std::move(results));
}

Values Scope::import_node(const NodeProto& node, Sequel sequel) {
  model_.count_import();
  region_.graph().set_origin(origin_of(node));
  try {
    const Callee callee = model_.callee(node, call_ ? &call_->function : nullptr);
    if (callee.function) return import_call(node, *callee.function, sequel);
    return callee.op->import(NodeContext(node, *this, static_cast<int>(callee.opset)));
  } catch (const Error&) {
    rethrow_within(origin_of(node).text());
  }
}

Values Scope::import_call(const NodeProto& node, const FunctionProto& function, Sequel sequel) {
  const auto& parameters = function.body.inputs;
  if (node.inputs.size() > parameters.size()) {
    refuse("it has {} inputs, but the function takes {}", node.inputs.size(), parameters.size());
  }
  const Call call{function, node, *this, origin_of(node).name + "/"};
  Scope body(model_, region_);
  body.call_ = &call;
  for (size_t i = 0; i < parameters.size(); ++i) {
    body.define(parameters[i].name, i < node.inputs.size() ? find(node.inputs[i]) : Value());
  }
  return body.import_graph(function.body, sequel);
}

void Scope::define_outputs(const NodeProto& node, const Values& results) {
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i].empty()) continue;
    if (i >= results.size() || !results[i]) {
      refuse("{}: the operator does not give output {} ('{}')", origin_of(node).text(), i,
             node.outputs[i]);
    }
    define(node.outputs[i], results[i]);
  }
}

Origin Scope::origin_of(const NodeProto& node) const {
  return {(call_ ? call_->prefix : "") + std::string(node.name), std::string(node.op_type)};
}

}  // namespace kiln::onnx
