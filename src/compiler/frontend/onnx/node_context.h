#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/graph.h"

namespace kiln::frontend::onnx {

struct AttributeProto;
struct NodeProto;
class Scope;

/// What `NodeContext::decide` throws, to have its node imported once in each branch of an If.
struct Undecided : std::exception {
  Undecided(Value condition, std::string claim) : condition(condition), claim(std::move(claim)) {}

  Value condition;
  std::string claim;
};

/// One ONNX node, as its importer sees it. Errors gain the node's name on their way up. An importer
/// must read every input and attribute that the node has, but for those in `unread.cc`.
class NodeContext {
 public:
  NodeContext(const NodeProto& node, Scope& scope, int opset);

  /// The version of the node's domain that the model imports.
  int opset() const { return opset_; }
  std::string_view op_type() const;
  Graph& graph() const;
  /// For a random node that has no seed of its own.
  std::optional<int64_t> default_seed() const;

  int input_count() const;
  /// Throws if it was left out.
  Value input(int index) const;
  /// Null if it was left out.
  Value optional_input(int index) const;
  /// All of them, for a variadic operator. Throws if there is none, or one was left out.
  Values inputs() const;

  /// An input that decides axes or a rank, and so must be known now. If it is not, the error names
  /// the model's inputs to freeze. Sizes need not be known: see `read_sizes`.
  Tensor constant_input(int index) const;
  Ints constant_ints(int index) const;
  /// For a tensor of one element.
  int64_t constant_int(int index) const;

  int output_count() const;
  /// Whether the node names this output. An importer may leave the others null, or off the end.
  bool has_output(int index) const;

  /// `T` is int64_t, float, std::string, Tensor, DType, Ints, std::vector<float> or
  /// std::vector<std::string>. Throws if the attribute has another type.
  template <class T>
  std::optional<T> find(std::string_view name) const;
  /// Throws if it is missing.
  template <class T>
  T get(std::string_view name) const {
    std::optional<T> value = find<T>(name);
    if (!value) fail("attribute '{}' is missing", name);
    return *std::move(value);
  }
  int64_t get_int(std::string_view name, int64_t fallback) const;
  bool get_flag(std::string_view name, bool fallback = false) const;
  float get_float(std::string_view name, float fallback) const;
  std::string get_string(std::string_view name, std::string_view fallback) const;
  Ints get_ints(std::string_view name, Ints fallback = {}) const;

  /// The value that a string attribute picks from a table. Throws, listing the table, for another.
  template <class T>
  T get_choice(std::string_view name, std::string_view fallback,
               std::initializer_list<std::pair<std::string_view, T>> choices) const {
    std::vector<std::string_view> names;
    for (const auto& choice : choices) names.push_back(choice.first);
    return choices.begin()[choice_index(name, fallback, names)].second;
  }

  /// Whether `condition`, a size that is 0 or 1, is 1. If only a run can tell, the graph branches
  /// and the importer is called again for each answer. Where the graph may not branch, the answer
  /// is assumed to be `likely`. `claim` states the condition, as in "axis 0 of its input is 1".
  bool decide(const Dim& condition, bool likely, const std::string& claim) const;

  /// Throws if the node has an input or an attribute that has not been read.
  void require_all_read() const;

  /// For the importers that read subgraphs and other rare attributes. Null if there is none.
  const AttributeProto* attribute(std::string_view name) const;
  const NodeProto& proto() const { return node_; }
  Scope& scope() const { return scope_; }

 private:
  size_t choice_index(std::string_view name, std::string_view fallback,
                      const std::vector<std::string_view>& names) const;

  const NodeProto& node_;
  Scope& scope_;
  int opset_;
  mutable std::vector<bool> is_input_read_;
  mutable std::vector<bool> is_attribute_read_;
};

inline constexpr std::string_view kDefaultDomain = "ai.onnx";
inline constexpr std::string_view kMlDomain = "ai.onnx.ml";
inline constexpr std::string_view kMicrosoftDomain = "com.microsoft";

/// Imports one ONNX operator, at every opset from `since` on, with that opset's meaning.
struct Operator {
  std::string_view name;
  int since;
  Values (*import)(const NodeContext&);
  std::string_view domain = kDefaultDomain;
};

using Operators = std::vector<Operator>;

}  // namespace kiln::frontend::onnx
