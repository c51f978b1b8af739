#include "compiler/frontend/onnx/scope.h"

#include <algorithm>
#include <unordered_set>

#include "common/base/interrupt.h"
#include "compiler/frontend/branch_builder.h"
#include "compiler/frontend/errors.h"
#include "compiler/frontend/onnx/custom.h"
#include "compiler/frontend/onnx/operators/conditional.h"
#include "compiler/frontend/remedy.h"
#include "compiler/ops/dynamic_length.h"
#include "compiler/ops/sizes.h"

namespace kiln::frontend::onnx {
namespace {

const AttributeProto* find_named(const std::vector<AttributeProto>& attributes,
                                 std::string_view name) {
  const auto found = std::ranges::find(attributes, name, &AttributeProto::name);
  return found == attributes.end() ? nullptr : &*found;
}

/// The names that `window` defines and that are still needed after it.
Names live_after(std::span<const NodeProto> window, std::span<const NodeProto> rest,
                 const Names& wanted) {
  std::unordered_set<std::string_view> needed(wanted.begin(), wanted.end());
  for (const NodeProto& node : rest) {
    needed.insert(node.inputs.begin(), node.inputs.end());
    needed.insert(node.captures.begin(), node.captures.end());
  }
  Names live;
  for (const NodeProto& node : window) {
    for (const std::string_view name : node.outputs) {
      if (!name.empty() && needed.contains(name)) live.push_back(name);
    }
  }
  return live;
}

bool is_known(Value value) { return value.constant() != nullptr || value.match<Sizes>(); }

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

Values Scope::import_graph(const GraphProto& graph, const Continuation& continuation) {
  for (const TensorProto& initializer : graph.initializers) {
    if (values_.contains(initializer.name)) continue;
    define(initializer.name, region_.graph().add_constant(model_.tensor(initializer)));
  }
  return import_nodes(graph.nodes, graph.output_names(), continuation);
}

Values Scope::import_subgraph(const NodeContext& node, std::string_view attribute, Region& region,
                              const Values& arguments, const Continuation& continuation) const {
  const AttributeProto* found = node.attribute(attribute);
  if (!found || !found->graph) refuse("attribute '{}' must be a graph", attribute);
  const GraphProto& graph = *found->graph;
  // Old files list a graph's initializers after its inputs.
  size_t count = graph.inputs.size();
  while (count > arguments.size() &&
         std::ranges::count(graph.initializers, graph.inputs[count - 1].name, &TensorProto::name) >
             0) {
    --count;
  }
  if (count != arguments.size()) {
    refuse("its {} takes {} inputs, but is given {}", attribute, count, arguments.size());
  }
  Scope inner(*this, region);
  for (size_t i = 0; i < count; ++i) inner.define(graph.inputs[i].name, arguments[i]);
  return inner.import_graph(graph, continuation);
}

Values Scope::import_nodes(Nodes nodes, const Names& wanted, const Continuation& continuation) {
  while (!nodes.empty()) {
    size_t done = 1;
    try {
      import_alone(nodes.front());
    } catch (const RanksDiffer&) {
      done = import_until_ranks_agree(nodes, wanted);
    }
    if (done == 0) return import_window(nodes, wanted, continuation);
    nodes = nodes.subspan(done);
  }
  Values results;
  for (const std::string_view name : wanted) results.push_back(find(name));
  return continuation(region_, results);
}

size_t Scope::import_until_ranks_agree(Nodes nodes, const Names& wanted) {
  for (size_t count = 1; count < 2 * nodes.size(); count *= 2) {
    const Nodes window = nodes.first(std::min(count, nodes.size()));
    const Nodes rest = nodes.subspan(window.size());
    const Names live = live_after(window, rest, wanted);
    std::vector<bool> was_known(live.size());
    Values results;
    try {
      const auto note_known = [&](Region& /*region*/, const Values& values) {
        for (size_t i = 0; i < live.size(); ++i) was_known[i] = was_known[i] || is_known(values[i]);
        return values;
      };
      results = import_window(window, live, {note_known});
    } catch (const RanksDiffer&) {
      continue;
    }
    // The rest may need a shape or an axis that only a branch knows.
    bool loses_knowledge = false;
    for (size_t i = 0; i < live.size(); ++i)
      loses_knowledge |= was_known[i] && !is_known(results[i]);
    if (loses_knowledge && !rest.empty()) continue;
    for (size_t i = 0; i < live.size(); ++i) define(live[i], results[i]);
    return window.size();
  }
  return 0;
}

Values Scope::import_window(Nodes window, const Names& wanted, const Continuation& continuation) {
  const auto import_rest = [&](Region& region, const Values& results) {
    Scope inner(*this, region);
    inner.define_outputs(window.front(), results);
    return inner.import_nodes(window.subspan(1), wanted, continuation);
  };
  return import_node(window.front(), {import_rest, continuation.varying_ranks});
}

Values Scope::import_node(const NodeProto& node, const Continuation& continuation) {
  poll_interrupt();
  model_.count_import();
  region_.graph().set_origin(origin_of(node));
  try {
    const Callee callee = model_.callee(node, call_ ? &call_->function : nullptr);
    return callee.function ? import_call(node, *callee.function, continuation)
                           : import_operator(node, callee, continuation);
  } catch (const DynamicLength& error) {
    refuse_with(remedy_for_sizes(error.shape, region_),
                fmt::format("{}: {}", origin_of(node).text(), error.what()));
  } catch (const Error&) {
    rethrow_within(origin_of(node).text());
  }
}

Values Scope::import_operator(const NodeProto& node, const Callee& callee,
                              const Continuation& continuation) {
  const NodeContext context(node, *this, static_cast<int>(callee.opset));
  const bool is_conditional = !callee.custom && node.op_type == "If";
  Values results;
  try {
    results = is_conditional  ? import_conditional(context, continuation)
              : callee.custom ? import_custom(context, *callee.custom)
                              : callee.op->import(context);
  } catch (const Undecided& question) {
    const auto build = [&](Region& region, bool /*truth*/) {
      return Scope(*this, region).import_operator(node, callee, continuation);
    };
    const auto name = [&](bool truth) {
      return fmt::format("{} {}, what follows", truth ? "if" : "unless", question.claim);
    };
    return build_branches(region_, question.condition, {build, name}, continuation);
  }
  context.require_all_read();
  return is_conditional ? results : continuation(region_, results);
}

Values Scope::import_call(const NodeProto& node, const FunctionProto& function,
                          const Continuation& continuation) {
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
  return body.import_graph(function.body, continuation);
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

}  // namespace kiln::frontend::onnx
