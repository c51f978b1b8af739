#pragma once

#include <map>
#include <memory>

#include "compiler/ir/graph.h"

namespace kiln::frontend {

/// A graph that is being built: the model's own, or one that will become a region of a node.
/// ONNX's subgraphs read outer values freely, while Kiln's read only their inputs.
class Region {
 public:
  explicit Region(Graph& model_graph) : graph_(&model_graph) {}
  explicit Region(Region* outer);

  Graph& graph() const { return *graph_; }
  /// Null for the model's own graph.
  Region* outer() const { return outer_; }

  /// `value`, which belongs to this graph or one around it, as a value of this graph. Constants
  /// and sizes are made again here, so that they still fold. Anything else becomes a new input.
  Value localize(Value value);

  /// The outermost value that `value` stands for: itself, unless it is a capture.
  Value source(Value value) const;

  /// The values of the outer graph that this one's last inputs stand for.
  const Values& captures() const { return captures_; }

  /// Notes that whatever is added from now on runs only if `condition` is `truth`.
  void learn(Value condition, bool truth);
  /// The value of a condition, if it is known or has been learned here or in a region around.
  std::optional<bool> truth_of(Value condition) const;

  std::unique_ptr<Graph> finish(Values outputs);

 private:
  /// A condition on sizes is known by its formula, and any other by its source.
  struct Fact {
    std::optional<Dim> formula;
    Value source;
    bool truth;
  };

  Value bring_in(Value value);
  Fact fact_about(Value condition, bool truth) const;

  Region* outer_ = nullptr;
  std::unique_ptr<Graph> owned_;
  Graph* graph_;
  Values captures_;
  std::vector<Fact> facts_;
  std::map<std::pair<const Node*, int>, Value> local_values_;
  std::map<const Node*, Value> captured_;
};

}  // namespace kiln::frontend
