#pragma once

#include <string_view>

#include "compiler/ir/graph.h"

namespace kiln {

/// What an op's type rule works with. Each `require` throws with the types that it found.
class TypeRules {
 public:
  explicit TypeRules(const Node& node) : node_(node) {}

  int input_count() const { return static_cast<int>(node_.inputs().size()); }
  bool has_input(int index) const { return static_cast<bool>(node_.input(index)); }
  /// Throws unless the input is there, and a plain tensor.
  const Type& input(int index) const;
  /// For ops that also take sequences, maps or optionals.
  const Type& any_input(int index) const;
  const Graph& region(int index) const { return *node_.regions().at(index); }

  void require_rank(int index, int rank) const;
  void require_min_rank(int index, int rank) const;
  void require_dtype(int index, DType dtype) const;
  void require_same_dtype(int first, int second) const;
  void require_float(int index) const;
  void require_integer(int index) const;
  /// Floats, integers or bool.
  void require_real(int index) const;

  /// `what` names the two sizes, as in "the inner sizes".
  void require_equal(const Dim& a, const Dim& b, std::string_view what) const;
  void require_at_most(const Dim& a, const Dim& b, std::string_view what) const;
  void require_broadcasts_to(const Dims& from, const Dims& to) const;
  Dims broadcast(const Dims& a, const Dims& b) const { return node_.graph().broadcast(a, b); }

 private:
  void require(bool holds, int index, std::string_view demand) const;

  const Node& node_;
};

}  // namespace kiln
