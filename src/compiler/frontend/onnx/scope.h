#pragma once

#include <span>
#include <string>
#include <unordered_map>

#include "compiler/frontend/continuation.h"
#include "compiler/frontend/onnx/model.h"
#include "compiler/frontend/region.h"

namespace kiln::frontend::onnx {

/// The tensor names of one ONNX graph or function call, and the region that its nodes go into.
class Scope {
 public:
  Scope(Model& model, Region& region) : model_(model), region_(region) {}
  /// For a subgraph, which sees the names of `outer`.
  Scope(const Scope& outer, Region& region);

  Model& model() const { return model_; }
  Region& region() const { return region_; }
  const std::unordered_map<std::string_view, Value>& values() const { return values_; }

  /// Gives `value` the name too, unless it has one.
  void define(std::string_view name, Value value);

  /// Null for the empty name, and for a function's input that the call leaves out. Throws for a
  /// name that nothing defines.
  Value find(std::string_view name) const;

  /// Null if the node has none, or refers to one that its function's call does not have.
  const AttributeProto* find_attribute(const NodeProto& node, std::string_view name) const;

  /// Imports a graph whose inputs have been defined, and then `continuation` of its outputs.
  Values import_graph(const GraphProto& graph, const Continuation& continuation = {});

  /// The same, for the graph in one of a node's attributes, which goes into `region`.
  Values import_subgraph(const NodeContext& node, std::string_view attribute, Region& region,
                         const Values& arguments, const Continuation& continuation = {}) const;

  /// Imports one node whose inputs have been defined, and defines its outputs.
  void import_alone(const NodeProto& node) { define_outputs(node, import_node(node, {})); }

 private:
  using Nodes = std::span<const NodeProto>;

  struct Call {
    const FunctionProto& function;
    const NodeProto& node;
    const Scope& caller;
    /// Goes before the names of the function's nodes and tensors.
    std::string prefix;
  };

  Values import_nodes(Nodes nodes, const Names& wanted, const Continuation& continuation);
  /// For nodes that begin with one that branches, where the branches differ in rank:
  /// moves more and more of the others into its branches, until what is left of them agrees, or
  /// only one branch type-checks. Returns how many nodes it imported, or 0 if even all are too few.
  size_t import_until_ranks_agree(Nodes nodes, const Names& wanted);
  /// Imports the first node, with the others and `continuation` as its continuation.
  Values import_window(Nodes window, const Names& wanted, const Continuation& continuation);
  /// Returns the results of `continuation`, which an If runs inside each of its branches.
  Values import_node(const NodeProto& node, const Continuation& continuation);
  Values import_operator(const NodeProto& node, const Callee& callee,
                         const Continuation& continuation);
  Values import_call(const NodeProto& node, const FunctionProto& function,
                     const Continuation& continuation);
  void define_outputs(const NodeProto& node, const Values& results);
  Origin origin_of(const NodeProto& node) const;

  Model& model_;
  Region& region_;
  const Scope* outer_ = nullptr;
  /// Of the function that this scope lies in, if any.
  const Call* call_ = nullptr;
  std::unordered_map<std::string_view, Value> values_;
};

}  // namespace kiln::frontend::onnx
