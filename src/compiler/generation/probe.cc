#include "compiler/generation/probe.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "common/base/convert.h"
#include "compiler/ir/clone.h"
#include "compiler/ir/verifier.h"

namespace kiln::generation {
namespace {

/// By symbol, the node that binds it.
using Binders = std::unordered_map<int, const Node*>;

void note_binders(const Node& node, Binders& binders) {
  for (const Dim& symbol : node.new_sizes()) binders[symbol.symbol_id().value()] = &node;
}

/// The nodes whose results or sizes this one needs.
std::vector<const Node*> sources_of(const Node& node, const Binders& binders) {
  std::vector<const Node*> sources;
  for (const Value input : node.inputs()) {
    if (input) sources.push_back(&input.node());
  }
  for (const int id : symbols_of(node)) {
    const auto binder = binders.find(id);
    if (binder != binders.end() && binder->second != &node) sources.push_back(binder->second);
  }
  return sources;
}

}  // namespace

bool mentions_any(const Node& node, const Dims& symbols) {
  const auto is_listed = [&](int id) {
    return std::ranges::count(symbols, id, &Dim::symbol_id) > 0;
  };
  const auto has_mention = [&](const auto& region) {
    return std::ranges::any_of(*region,
                               [&](const Node& inner) { return mentions_any(inner, symbols); });
  };
  return std::ranges::any_of(symbols_of(node), is_listed) ||
         std::ranges::any_of(node.regions(), has_mention);
}

Dependences::Dependences(const Graph& graph, const StepInputs& inputs) {
  using enum Dependence;
  for (const Value input : graph.inputs()) by_node_[&input.node()] = kTokens;
  by_node_[&inputs.positions().node()] = kPosition;
  by_node_[&inputs.lengths().node()] = kPastLength;
  Binders binders;
  for (const Node& node : graph) {
    note_binders(node, binders);
    Dependence found =
        mentions_any(node, inputs.lengths().node().new_sizes()) ? kPastLength : kNothing;
    for (const Node* source : sources_of(node, binders))
      found = std::max(found, by_node_.at(source));
    by_node_.emplace(&node, found);
  }
}

Probe::Probe(const StepInputs& inputs, const Values& values, const CompileGraph& compile) {
  if (values.empty()) return;
  Graph& graph = inputs.positions().graph();
  Binders binders;
  for (const Node& node : graph) note_binders(node, binders);
  std::unordered_set<const Node*> needed = {&inputs.positions().node(), &inputs.lengths().node()};
  for (const Value value : values) needed.insert(&value.node());
  Dims unbound;
  for (auto position = graph.end(); position != graph.begin();) {
    const Node& node = *--position;
    if (needed.contains(&node)) {
      for (const Node* source : sources_of(node, binders)) needed.insert(source);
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
    if (needed.contains(&node)) copies[&node] = clone_node(node, *part, copies_of(node.inputs()));
  }
  part->set_outputs(copies_of(values));
  evaluate_ = compile(std::move(part));
}

std::vector<Tensor> Probe::at(int64_t position) const {
  if (!evaluate_) return {};
  return evaluate_({to_tensor(Ints{position}), Tensor(DType::kBool, {position, kSourceLength, 0})});
}

int64_t Probe::reach(int64_t limit) const {
  const auto is_reached = [&](int64_t position) {
    try {
      at(position);
      return true;
    } catch (const Error&) {
      return false;
    }
  };
  at(0);
  if (is_reached(limit - 1)) return limit;
  int64_t low = 1;
  for (int64_t high = limit - 1; low < high;) {
    const int64_t middle = (low + high) / 2;
    is_reached(middle) ? low = middle + 1 : high = middle;
  }
  return low;
}

}  // namespace kiln::generation
