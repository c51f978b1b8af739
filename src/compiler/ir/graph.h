#pragma once

#include <list>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "compiler/ir/op.h"
#include "compiler/ir/size_facts.h"
#include "kiln/tensor.h"

namespace kiln {

class Graph;
class Node;
template <class T>
struct Match;

/// One result of a node. A null value stands for an optional input that was left out.
class Value {
 public:
  struct Use {
    Node* user;
    int input;
  };

  Value() = default;
  Value(Node* node, int index) : node_(node), index_(index) {}

  explicit operator bool() const { return node_ != nullptr; }
  bool operator==(const Value&) const = default;

  Node& node() const { return *node_; }
  int index() const { return index_; }
  Graph& graph() const;

  /// Up to date with all that the graph has learned about its sizes.
  const Type& type() const;
  DType dtype() const { return type().dtype; }
  const Dims& shape() const { return type().shape; }
  int rank() const { return type().rank(); }
  Dim dim(int64_t axis) const { return type().dim(axis); }

  /// The model's name for this tensor, if it has one.
  const std::string& name() const;
  /// If not empty, the model's tensor of that name is this value transposed so.
  const Ints& name_perm() const;
  void set_name(std::string name, Ints perm = {}) const;

  const std::vector<Use>& uses() const;

  /// Null unless this is a constant.
  const Tensor* constant() const;
  /// Whether it is the same on every run: a constant, an invariant input, or computed from those
  /// alone. Work on such values is done once, by the compiler or by the load program.
  bool is_invariant() const;

  /// If a `T` produces this value.
  template <class T>
  std::optional<Match<T>> match() const;
  /// The same, if it is also used just once, so that a rewrite of its user makes it dead.
  template <class T>
  std::optional<Match<T>> match_sole() const {
    return *this && uses().size() == 1 ? match<T>() : std::nullopt;
  }

 private:
  Node* node_ = nullptr;
  int index_ = 0;
};

/// The node of the user's model that a node stands for.
struct Origin {
  std::string name;
  std::string op_type;
  /// Whether the user lets its products be of bfloat16. Whatever replaces the node inherits this.
  bool allows_bfloat16 = false;

  /// Such as "node 'conv1' (Conv)".
  std::string text() const;
};

using Regions = std::vector<std::unique_ptr<Graph>>;

class Node {
 public:
  Node(Graph& graph, Op op, Regions regions);
  ~Node();
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  Graph& graph() const { return *graph_; }
  const Op& op() const { return op_; }
  const Origin& origin() const { return origin_; }
  void allow_bfloat16() { origin_.allows_bfloat16 = true; }

  const Values& inputs() const { return inputs_; }
  /// Null beyond the last.
  Value input(int index) const { return index < std::ssize(inputs_) ? inputs_[index] : Value(); }

  int output_count() const { return static_cast<int>(results_.size()); }
  Value output(int index = 0) const { return {const_cast<Node*>(this), index}; }
  Values outputs() const;

  /// Bodies and branches. A region reads no outer value but through its inputs, though it may
  /// mention outer sizes.
  const Regions& regions() const { return regions_; }

  /// The symbols of the op's `UnbackedSymbols`.
  const Dims& new_sizes() const { return new_sizes_; }

  /// Whether it, or a node in its regions, does more than produce its results.
  bool has_effects() const;
  bool is_used() const;

 private:
  friend class Graph;
  friend class Value;

  struct Result {
    Type type;
    int facts_version = 0;
    std::string name;
    Ints name_perm;
    std::vector<Value::Use> uses;
  };

  Graph* graph_;
  Op op_;
  Origin origin_;
  Values inputs_;
  std::vector<int> use_positions_;  ///< Where each input lists this node among its uses.
  std::vector<Result> results_;
  Regions regions_;
  Dims new_sizes_;
  bool is_invariant_ = false;
  std::list<Node>::iterator position_;
};

/// A node, seen as the op that it is.
template <class T>
struct Match {
  const T& op;
  Node& node;

  Value input(int index) const { return node.input(index); }
  Value output() const { return node.output(); }
};

template <class T>
std::optional<Match<T>> Value::match() const {
  const T* op = node_ ? node_->op().template as<T>() : nullptr;
  return op ? std::optional(Match<T>{*op, *node_}) : std::nullopt;
}

/// Computes a node's results at compile time, as new values, or returns none.
using ConstantFolder = Values (*)(Node&);

/// Nodes in an order in which they can run. Every node is typed, and folded if it can be, as it is
/// added, so a graph is always well formed.
class Graph {
 public:
  using Position = std::list<Node>::iterator;

  explicit Graph(ConstantFolder folder = nullptr);
  ~Graph();
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  /// An empty graph to become a region of one of this graph's nodes.
  std::unique_ptr<Graph> new_region();

  /// Whether it is a node's body or branch.
  bool is_region() const { return is_region_; }

  /// `new_sizes` are fresh symbols that stand bare in the shape, and take the actual sizes.
  Value add_input(Type type, std::string name = {}, UnbackedSymbols new_sizes = {});
  /// An input of fixed shape that is set when the package loads.
  Value add_invariant_input(Type type, std::string name);
  Value add_constant(Tensor tensor);
  /// The same, but if a large constant that was added so has equal bytes, the two share them. That
  /// keeps one copy of whatever is computed from a weight that many nodes use.
  Value add_shared_constant(Tensor tensor);
  /// Lets `add_shared_constant` find these too, which another graph has made.
  void share_constants(const std::vector<Tensor>& tensors);
  /// The input must have no users.
  void remove_input(Value input);

  /// Adds a node at the insertion point. Throws, and adds nothing, if the inputs do not suit the
  /// op.
  Values add_all(Op op, Values inputs, Regions regions = {});
  /// For an op with one result.
  Value add(Op op, Values inputs) { return add_all(std::move(op), std::move(inputs)).at(0); }

  const Values& inputs() const { return inputs_; }
  const Values& outputs() const { return nodes_.back().inputs(); }
  void set_outputs(Values outputs);

  /// The last node is the `Return` that uses the outputs.
  Position begin() { return nodes_.begin(); }
  Position end() { return nodes_.end(); }
  auto begin() const { return nodes_.begin(); }
  auto end() const { return nodes_.end(); }

  /// New nodes go before `node`, and take its origin. At first they go at the end.
  void insert_before(Node& node);
  void insert_at_end();
  Position insertion_point() const { return insertion_point_; }
  const Origin& origin() const { return origin_; }
  void set_origin(Origin origin) { origin_ = std::move(origin); }

  /// `to` must come before the users of `from`. It takes `from`'s name if it has none.
  void replace_uses(Value from, Value to);
  /// The same for one use. `to` may have another shape, if the user's results keep theirs.
  void replace_input(Node& user, int index, Value to);
  /// The node must have no users.
  void erase(Node& node);

  SizeFacts& facts() { return facts_; }
  const SizeFacts& facts() const { return facts_; }

  /// A fresh symbol. `meaning` completes "..., where <meaning> is 7" in error messages.
  Dim new_size(std::string_view meaning, Range range = {});

  /// Throws if the relation is false. If it cannot be decided, it is checked at run time.
  /// `what` names the two sizes, as in "the inner sizes".
  void require(Relation relation, const Dim& a, const Dim& b, std::string_view what,
               Assumption assumption = Assumption::kNone);
  /// The same, for what the model does not demand. It holds for all but rare sizes, and the model
  /// can be compiled for those once they are fixed.
  void assume(Relation relation, const Dim& a, const Dim& b, std::string_view what) {
    require(relation, a, b, what, Assumption::kSizes);
  }
  /// The shape that two shapes broadcast to, with the requirement that they do.
  Dims broadcast(const Dims& a, const Dims& b);

 private:
  Graph(ConstantFolder folder, const SizeFacts& outer);

  Node& append(Op op, Values inputs, Regions regions, Position before);
  void link(Node& node, Values inputs);
  static void unlink(Node& node);

  ConstantFolder folder_;
  bool is_region_ = false;
  SizeFacts facts_;
  std::list<Node> nodes_;
  Values inputs_;
  /// By a sample of their bytes.
  std::unordered_map<size_t, const Node*> shared_constants_;
  std::unordered_multimap<size_t, Tensor> foreign_constants_;
  Position insertion_point_;
  Origin origin_;
};

}  // namespace kiln
