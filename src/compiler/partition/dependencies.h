#pragma once

#include <map>
#include <unordered_map>
#include <vector>

#include "common/base/function_ref.h"
#include "compiler/ir/graph.h"

namespace kiln::partition {

/// What depends on what in a graph, by way of sizes as well as of values.
class Dependencies {
 public:
  /// A node is rematerialized only if `runs_anywhere`.
  Dependencies(const Graph& graph, FunctionRef<bool(const Node&)> runs_anywhere);

  const Graph& graph() const { return graph_; }
  /// In the graph's order.
  const std::vector<const Node*>& nodes() const { return nodes_; }
  int position(const Node& node) const { return positions_.at(&node); }

  /// Whether it is placed nowhere, and repeated in each partition that reads it: a constant, work
  /// on weights or on sizes alone, or the widening of a quantized tensor.
  bool is_rematerialized(const Node& node) const { return is_rematerialized_[position(node)]; }

  /// The symbols that other nodes of this graph bind, and that it mentions or checks. Ascending.
  const std::vector<int>& sizes_needed(const Node& node) const { return needs_[position(node)]; }
  const Node& binder(int symbol) const { return *binders_.at(symbol); }
  /// Whether only a run of its binder can tell it, as opposed to the shape of an input.
  bool is_unbacked(int symbol) const;

  /// The node after which the requirement can be checked, or null if the inputs' shapes suffice.
  const Node* checker(const Requirement& requirement) const;

 private:
  const Graph& graph_;
  std::vector<const Node*> nodes_;
  std::unordered_map<const Node*, int> positions_;
  std::map<int, const Node*> binders_;
  std::vector<bool> is_rematerialized_;
  std::vector<std::vector<int>> needs_;
};

}  // namespace kiln::partition
