#pragma once

#include <unordered_map>
#include <vector>

#include "compiler/generation/step_inputs.h"
#include "compiler/ir/part.h"

// Masks and position embeddings are spelled in endless ways, but depend only on a token's position.
// So they are run, and not matched.

namespace kiln::generation {

using Evaluate = std::function<std::vector<Tensor>(const std::vector<Tensor>& inputs)>;
using CompileGraph = std::function<Evaluate(std::unique_ptr<Graph>)>;

/// What a value of a step varies with. Each includes those before it.
enum class Dependence : uint8_t { kNothing, kPosition, kPastLength, kTokens };

class Dependences {
 public:
  Dependences(const Graph& graph, const StepInputs& inputs);

  Dependence of(Value x) const { return x ? by_node_.at(&x.node()) : Dependence::kNothing; }

 private:
  std::unordered_map<const Node*, Dependence> by_node_;
};

/// Whether the node's types or attributes, or those in its regions, mention one of the symbols.
bool mentions_any(const Node& node, const Dims& symbols);

/// Computes some values that do not depend on the tokens, for one token at any position.
class Probe {
 public:
  /// Of the source, in every run.
  static constexpr int64_t kSourceLength = 7;

  Probe(const StepInputs& inputs, const Values& values, const CompileGraph& compile);

  /// Throws if the model does not reach so far.
  std::vector<Tensor> at(int64_t position) const;

  /// How many positions the model has, up to `limit`.
  int64_t reach(int64_t limit) const;

 private:
  Evaluate evaluate_;
};

}  // namespace kiln::generation
