#pragma once

#include <vector>

#include "compiler/ir/graph.h"

namespace kiln {

/// The terms of one value's gradient, kept apart until it is known what form is wanted.
struct Gradient {
  /// Of the value's own shape.
  Values terms;
  /// Each int64 vector says where along axis 0 the slices in its entry of `rows` are added.
  Values indices;
  Values rows;

  bool is_zero() const { return terms.empty() && rows.empty(); }
  bool is_sparse() const { return terms.empty() && !rows.empty(); }

  /// The sum, with the type of `value`.
  Value dense(Value value) const;
};

/// Adds, at the end of the graph, the nodes that differentiate the sum of the elements of `result`
/// with respect to each of `variables`. No variable may be computed from another. Throws if a node
/// on the way has no gradient.
std::vector<Gradient> backpropagate(Value result, const Values& variables);

}  // namespace kiln
