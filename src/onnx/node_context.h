#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.h"

namespace kiln::onnx {

struct NodeProto;
class Scope;

/// One ONNX node, as its importer sees it. Errors gain the node's name on their way up.
class NodeContext {
 public:
  NodeContext(const NodeProto& node, Scope& scope, int opset)
      : node_(node), scope_(scope), opset_(opset) {}

  /// The version of the node's domain that the model imports.
  int opset() const { return opset_; }
  std::string_view op_type() const;
  Graph& graph() const;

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
  double constant_number(int index) const;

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

  /// For the importers that read subgraphs and other rare attributes.
  const NodeProto& proto() const { return node_; }
  Scope& scope() const { return scope_; }

 private:
  size_t choice_index(std::string_view name, std::string_view fallback,
                      const std::vector<std::string_view>& names) const;

  const NodeProto& node_;
  Scope& scope_;
  int opset_;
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

}  // namespace kiln::onnx
