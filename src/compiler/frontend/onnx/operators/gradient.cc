// Gradient names a part of the model's graph: the nodes that compute `y` from `xs` and `zs`. They
// are imported again, with the node's inputs in the place of those tensors, and differentiated.

#include <algorithm>
#include <unordered_set>

#include "compiler/autodiff/backpropagate.h"
#include "compiler/frontend/expect.h"
#include "compiler/frontend/onnx/scope.h"
#include "compiler/ir/type_rules.h"

namespace kiln::frontend::onnx {
namespace {

/// Keeps an input apart from equal ones, and from folding, while its gradient is taken.
struct Independent {
  static constexpr std::string_view kName = "independent";
};

Types infer(const Independent& /*op*/, TypeRules& rules) { return {rules.input(0)}; }

/// The nodes before `gradient` that `y` needs once the `given` tensors are known.
std::vector<const NodeProto*> part_of_model(const GraphProto& model, const NodeProto& gradient,
                                            std::string_view y,
                                            const std::vector<std::string>& given) {
  const auto end =
      std::ranges::find(model.nodes, &gradient, [](const NodeProto& node) { return &node; });
  if (end == model.nodes.end()) fail("it must lie in the model's own graph");
  std::unordered_set<std::string_view> needed;
  const auto need = [&](const Names& names) {
    for (const std::string_view name : names) {
      if (!name.empty() && std::ranges::count(given, name) == 0) needed.insert(name);
    }
  };
  need({y});
  std::vector<const NodeProto*> part;
  for (auto node = std::make_reverse_iterator(end); node != model.nodes.rend(); ++node) {
    const auto is_needed = [&](std::string_view name) { return needed.contains(name); };
    if (std::ranges::none_of(node->outputs, is_needed)) continue;
    need(node->inputs);
    need(node->captures);
    part.push_back(&*node);
  }
  std::ranges::reverse(part);
  return part;
}

Values import_gradient(const NodeContext& node) {
  auto names = node.get<std::vector<std::string>>("xs");
  const int count = static_cast<int>(names.size());
  const auto fixed = node.find<std::vector<std::string>>("zs");
  if (fixed) names.insert(names.end(), fixed->begin(), fixed->end());
  if (node.input_count() != std::ssize(names)) {
    fail("it has {} inputs, but xs and zs name {} tensors", node.input_count(), names.size());
  }

  Graph& graph = node.graph();
  const Origin origin = graph.origin();
  Values given = node.inputs();
  Values variables;
  for (int i = 0; i < count; ++i) {
    if (!node.has_output(i)) continue;
    expect_float(given[i], names[i]);
    given[i] = variables.emplace_back(graph.add(Independent{}, {given[i]}));
  }
  Scope scope(node.scope(), node.scope().region());
  const auto define_given = [&] {
    for (size_t i = 0; i < names.size(); ++i) scope.define(names[i], given[i]);
  };
  define_given();
  const auto y = node.get<std::string>("y");
  for (const NodeProto* each : part_of_model(scope.model().graph(), node.proto(), y, names)) {
    scope.import_alone(*each);
    // One of them may be another output of that node.
    define_given();
  }
  const Value result = scope.find(y);
  if (!result) fail("attribute 'y' is empty");
  graph.set_origin(origin);
  expect_float(result, y);

  const std::vector<Gradient> gradients = backpropagate(result, variables);
  Values outputs(count);
  for (int i = 0, next = 0; i < count; ++i) {
    if (!node.has_output(i)) continue;
    outputs[i] = gradients[next].dense(variables[next]);
    ++next;
  }
  for (const Value variable : variables) {
    const Value input = variable.node().input(0);
    std::ranges::replace(outputs, variable, input);
    graph.replace_uses(variable, input);
    graph.erase(variable.node());
  }
  return outputs;
}

}  // namespace

Operators gradient_operators() {
  return {{"Gradient", 1, import_gradient, "ai.onnx.preview.training"}};
}

}  // namespace kiln::frontend::onnx
