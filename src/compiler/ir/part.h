#pragma once

#include <functional>
#include <memory>
#include <unordered_map>
#include <vector>

#include "compiler/ir/graph.h"

// Running a part of a graph while compiling, to learn what it computes however it is spelled.

namespace kiln {

/// Runs a graph on the host.
using Evaluate = std::function<std::vector<Tensor>(const std::vector<Tensor>& inputs)>;
using CompileGraph = std::function<Evaluate(std::unique_ptr<Graph>)>;

class Sources {
 public:
  explicit Sources(const Graph& graph);

  /// The nodes whose results or sizes this one needs.
  std::vector<const Node*> of(const Node& node) const;

 private:
  /// By symbol.
  std::unordered_map<int, const Node*> binders_;
};

/// A graph that computes `outputs`. It has `inputs`, and any others that those need, in the
/// original's order.
std::unique_ptr<Graph> clone_part(const Values& inputs, const Values& outputs);

}  // namespace kiln
