#include "compiler/ir/clone.h"

#include <unordered_map>

#include "compiler/ir/structure.h"

namespace kiln {

Values clone_node(const Node& node, Graph& graph, Values inputs) {
  graph.set_origin(node.origin());
  Regions regions;
  for (const auto& region : node.regions()) regions.push_back(clone_graph(*region));
  Values results;
  if (const auto* input = node.op().as<Input>()) {
    results = {node.output().is_invariant() ? graph.add_invariant_input(input->type, {})
                                            : graph.add_input(input->type, {}, input->sizes)};
  } else if (const auto* constant = node.op().as<Constant>()) {
    results = {graph.add_constant(constant->tensor)};
  } else {
    results = graph.add_all(node.op(), std::move(inputs), std::move(regions));
  }
  for (const Value output : node.outputs()) {
    const Value result = results[output.index()];
    if (result.name().empty()) result.set_name(output.name(), output.name_perm());
  }
  return results;
}

std::unique_ptr<Graph> clone_graph(Graph& original) {
  std::unique_ptr<Graph> copy = original.new_region();
  copy->facts() = original.facts();
  std::unordered_map<const Node*, Values> copies;
  for (const Node& node : original) {
    Values inputs;
    for (const Value input : node.inputs()) {
      inputs.push_back(input ? copies.at(&input.node())[input.index()] : Value());
    }
    if (node.op().as<Return>()) {
      copy->set_outputs(std::move(inputs));
    } else {
      copies[&node] = clone_node(node, *copy, std::move(inputs));
    }
  }
  return copy;
}

}  // namespace kiln
