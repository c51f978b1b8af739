#include "compiler/ir/verifier.h"

#include <algorithm>
#include <stdexcept>
#include <unordered_set>

#include "compiler/ir/type_rules.h"

namespace kiln {
namespace {

void expect(bool condition, const Node& node, std::string_view problem) {
  if (condition) return;
  throw std::logic_error(fmt::format("a bug in Kiln, please report it: {}, from {}, {}",
                                     node.op().name(), node.origin().text(), problem));
}

void verify_types(Node& node) {
  node.graph().insert_before(node);
  TypeRules rules(node);
  const Types types = node.op().result_types(rules);
  expect(std::ssize(types) == node.output_count(), node, "has the wrong number of results");
  for (int i = 0; i < node.output_count(); ++i) {
    expect(compatible(types[i], node.output(i).type()), node, "has a stale type");
  }
}

void verify(Graph& graph, std::unordered_set<int> bound) {
  // Inputs bind their symbols together, on entry.
  for (const Value input : graph.inputs()) {
    for (const Dim& size : input.node().new_sizes()) bound.insert(size.symbols().at(0));
  }
  std::unordered_set<const Node*> defined;
  for (Node& node : graph) {
    for (const Value input : node.inputs()) {
      expect(!input || defined.contains(&input.node()), node, "uses a value before its definition");
    }
    for (const Value output : node.outputs()) {
      for (const Value::Use use : output.uses()) {
        expect(use.user->input(use.input) == output, node, "lists a use that does not exist");
      }
    }
    for (const auto& region : node.regions()) verify(*region, bound);
    for (const Dim& size : node.new_sizes()) bound.insert(size.symbols().at(0));
    for (const int id : symbols_of(node)) {
      expect(bound.contains(id), node, "mentions a size that nothing has bound");
    }
    verify_types(node);
    defined.insert(&node);
  }
  graph.insert_at_end();
}

}  // namespace

void verify_graph(Graph& graph) { verify(graph, {}); }

std::vector<int> symbols_of(const Node& node) {
  std::vector<int> ids;
  const auto note = [&](const Dim& dim) {
    for (const int id : node.graph().facts().resolve(dim).symbols()) ids.push_back(id);
  };
  for (const Value output : node.outputs()) std::ranges::for_each(output.shape(), note);
  Attributes attributes = node.op().attributes();
  for_each_dim(attributes, note);
  return ids;
}

}  // namespace kiln
