#pragma once

#include <map>
#include <memory>

#include "ir/graph.h"

namespace kiln::onnx {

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

  std::unique_ptr<Graph> finish(Values outputs);

 private:
  Value bring_in(Value value);

  Region* outer_ = nullptr;
  std::unique_ptr<Graph> owned_;
  Graph* graph_;
  Values captures_;
  std::map<std::pair<const Node*, int>, Value> local_values_;
  std::map<const Node*, Value> captured_;
};

}  // namespace kiln::onnx
