#include "compiler/partition/dependencies.h"

#include <algorithm>
#include <set>

#include "common/op_defs/quantize.h"
#include "compiler/ir/structure.h"

namespace kiln::partition {
namespace {

using Symbols = std::set<int>;

void note(const Dim& size, Symbols& symbols) {
  if (size.is_constant()) return;
  for (const int id : size.symbols()) symbols.insert(id);
}

void note(const Requirement& requirement, Symbols& symbols) {
  note(requirement.a, symbols);
  note(requirement.b, symbols);
}

void note(const Node& node, Symbols& symbols) {
  const auto note_size = [&](const Dim& size) { note(size, symbols); };
  for (const Value input : node.inputs()) {
    if (input) std::ranges::for_each(input.shape(), note_size);
  }
  for (const Value output : node.outputs()) std::ranges::for_each(output.shape(), note_size);
  Attributes attributes = node.op().attributes();
  for_each_dim(attributes, [&](Dim& size) {
    note_size(size);
    note_size(node.graph().facts().resolve(size));
  });
  for (const auto& region : node.regions()) {
    for (const Requirement& each : region->facts().requirements()) note(each, symbols);
    for (const Node& inner : *region) note(inner, symbols);
  }
}

bool may_float(const Node& node) {
  if (node.output_count() == 0 || node.op().as<Input>() || !node.new_sizes().empty() ||
      !node.regions().empty() || node.has_effects()) {
    return false;
  }
  return node.inputs().empty() || node.output().is_invariant() || node.op().as<Dequantize>();
}

}  // namespace

Dependencies::Dependencies(const Graph& graph, FunctionRef<bool(const Node&)> runs_anywhere)
    : graph_(graph) {
  for (const Node& node : graph) {
    positions_[&node] = static_cast<int>(nodes_.size());
    nodes_.push_back(&node);
    for (const Dim& size : node.new_sizes()) binders_[*size.symbol_id()] = &node;
    is_rematerialized_.push_back(node.op().as<Constant>() ||
                                 (may_float(node) && runs_anywhere(node)));
  }

  std::vector<Symbols> mentioned(nodes_.size());
  for (const Requirement& each : graph.facts().requirements()) {
    if (const Node* node = checker(each)) note(each, mentioned[position(*node)]);
  }
  for (const Node* node : nodes_) {
    Symbols& symbols = mentioned[position(*node)];
    if (graph.facts().symbol_count() > 0) note(*node, symbols);
    for (const int id : Symbols(symbols)) {
      note(graph.facts().resolve(graph.facts().symbol(id).dim), symbols);
    }
    std::vector<int>& needs = needs_.emplace_back();
    for (const int id : symbols) {
      if (binders_.contains(id) && position(binder(id)) < position(*node)) needs.push_back(id);
    }
  }
}

bool Dependencies::is_unbacked(int symbol) const { return !binder(symbol).op().as<Input>(); }

const Node* Dependencies::checker(const Requirement& requirement) const {
  Symbols symbols;
  note(requirement, symbols);
  const Node* last = nullptr;
  for (const int id : symbols) {
    if (binders_.contains(id) && is_unbacked(id) &&
        (!last || position(*last) < position(binder(id)))) {
      last = &binder(id);
    }
  }
  return last;
}

}  // namespace kiln::partition
