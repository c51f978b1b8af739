#pragma once

#include <vector>

#include "compiler/ir/graph.h"

// A gradient rule turns the gradients of a node's results into those of its inputs, by adding
// ordinary nodes. An op that has a decomposition needs none.
//
//   void backward(const Square&, Backward& back) {
//     back.give(0, back.gradient() * back.input(0) * 2);
//   }
//   GradientRules square_rules() { return {rule<Square, backward>()}; }
//
// Each family of rules is named in `rules.cc`.

namespace kiln {

/// One node, as its rule sees it. The rule runs only if some input is wanted and some result has a
/// gradient. It must answer for each wanted input: one that it passes over is reported to the user
/// as having no gradient.
class Backward {
 public:
  virtual const Node& node() const = 0;
  Graph& graph() const { return node().graph(); }
  /// Null if it was left out.
  Value input(int index) const { return node().input(index); }
  Value output(int index = 0) const { return node().output(index); }

  /// Of a result, with that result's type. Null if the differentiated value does not depend on it.
  virtual Value gradient(int output = 0) const = 0;

  /// Whether the input depends on a variable. The calls below ignore any other, so a rule need ask
  /// only to save work.
  virtual bool wants(int input) const = 0;

  /// Adds a term to the input's gradient. It has the input's sizes, and any float type.
  virtual void give(int input, Value term) = 0;
  /// The same for an input that was broadcast to the term's shape, and so takes sums of the term.
  virtual void give_summed(int input, Value term) = 0;
  /// Adds `rows[i]` to the slice `indices[i]` along axis 0, for each i of the int64 vector.
  virtual void give_rows(int input, Value indices, Value rows) = 0;
  /// Says that small changes of the input change nothing.
  virtual void give_zero(int input) = 0;

 protected:
  ~Backward() = default;
};

struct GradientRule {
  const char* tag;
  void (*apply)(Backward&);
};

using GradientRules = std::vector<GradientRule>;

template <class T, void (*apply)(const T&, Backward&)>
GradientRule rule() {
  return {&kOpTag<T>, [](Backward& back) { apply(*back.node().op().template as<T>(), back); }};
}

/// Null if the op has none.
const GradientRule* find_gradient_rule(const Op& op);

}  // namespace kiln
