#include "compiler/generation/probe.h"

#include <algorithm>
#include <ranges>

#include "common/base/convert.h"
#include "compiler/ir/verifier.h"

namespace kiln::generation {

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
  const Sources sources(graph);
  for (const Node& node : graph) {
    Dependence found =
        mentions_any(node, inputs.lengths().node().new_sizes()) ? kPastLength : kNothing;
    for (const Node* source : sources.of(node)) found = std::max(found, by_node_.at(source));
    by_node_.emplace(&node, found);
  }
}

Probe::Probe(const StepInputs& inputs, const Values& values, const CompileGraph& compile) {
  if (values.empty()) return;
  evaluate_ = compile(clone_part({inputs.positions(), inputs.lengths()}, values));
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
