#include "compiler/ir/part.h"

#include <unordered_set>

#include "compiler/ir/clone.h"
#include "compiler/ir/structure.h"
#include "compiler/ir/verifier.h"

namespace kiln {

Sources::Sources(const Graph& graph) {
  for (const Node& node : graph) {
    for (const Dim& symbol : node.new_sizes()) binders_[symbol.symbol_id().value()] = &node;
  }
}

std::vector<const Node*> Sources::of(const Node& node) const {
  std::vector<const Node*> sources;
  for (const Value input : node.inputs()) {
    if (input) sources.push_back(&input.node());
  }
  for (const int id : symbols_of(node)) {
    const auto binder = binders_.find(id);
    if (binder != binders_.end() && binder->second != &node) sources.push_back(binder->second);
  }
  return sources;
}

std::unique_ptr<Graph> clone_part(const Values& inputs, const Values& outputs) {
  Graph& graph = outputs.at(0).graph();
  const Sources sources(graph);
  std::unordered_set<const Node*> needed;
  for (const Value value : inputs) needed.insert(&value.node());
  for (const Value value : outputs) needed.insert(&value.node());
  Dims unbound;
  for (auto position = graph.end(); position != graph.begin();) {
    const Node& node = *--position;
    if (needed.contains(&node)) {
      for (const Node* source : sources.of(node)) needed.insert(source);
    } else {
      unbound.insert(unbound.end(), node.new_sizes().begin(), node.new_sizes().end());
    }
  }

  std::unique_ptr<Graph> part = graph.new_region();
  part->facts() = graph.facts();
  part->facts().drop_requirements_on(unbound);
  std::unordered_map<const Node*, Values> copies;
  const auto copies_of = [&](Values originals) {
    for (Value& x : originals) x = x ? copies.at(&x.node())[x.index()] : x;
    return originals;
  };
  for (const Node& node : graph) {
    if (!needed.contains(&node)) continue;
    // A replaceable weight is an input like any other there.
    const bool is_weight = node.op().as<Input>() && node.output().is_invariant();
    copies[&node] = is_weight ? Values{part->add_input(node.output().type(), node.output().name())}
                              : clone_node(node, *part, copies_of(node.inputs()));
  }
  part->set_outputs(copies_of(outputs));
  return part;
}

}  // namespace kiln
