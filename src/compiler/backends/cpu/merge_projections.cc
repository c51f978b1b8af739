#include "compiler/backends/cpu/passes.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/linear.h"
#include "compiler/ops/shape.h"
#include "compiler/passes/fold.h"
#include "compiler/passes/patterns.h"
#include "compiler/passes/stored_weights.h"

namespace kiln::cpu {
namespace {

/// x * weights + bias, and the reshapes and transposes that make heads of it.
struct Projection {
  Value x;
  Value weights;
  Value bias;
  bool allows_bfloat16 = false;
  /// From the last to the first.
  std::vector<Node*> moves;
};

std::optional<Projection> match_projection(Value value) {
  Projection found;
  for (; value.match_sole<Transpose>() || value.match_sole<Reshape>();
       value = value.node().input(0)) {
    found.moves.push_back(&value.node());
  }
  const auto biased = match_binary(value, BinaryFn::kAdd);
  const auto product = (biased ? biased->a : value).match_sole<MatMul>();
  if (!product || !is_used_once(value)) return std::nullopt;
  const Dims& shape = product->output().shape();
  found.x = product->input(0);
  found.allows_bfloat16 = product->node.origin().allows_bfloat16;
  found.weights = product->input(1);
  found.bias = biased ? biased->b : Value();
  if (!found.weights.is_invariant() || found.weights.rank() != 2 ||
      (biased && !is_vector_along(found.bias, shape, std::ssize(shape) - 1))) {
    return std::nullopt;
  }
  return found;
}

template <class AnyAttention>
std::optional<Value> merge(Match<AnyAttention> match) {
  std::vector<Projection> parts;
  for (int i = 0; i < 3; ++i) {
    std::optional<Projection> part = match_projection(match.input(i));
    if (!part ||
        (i > 0 && (part->x != parts[0].x || part->allows_bfloat16 != parts[0].allows_bfloat16)))
      return std::nullopt;
    parts.push_back(*std::move(part));
  }
  Graph& graph = match.node.graph();
  Values weights;
  Values biases;
  for (const Projection& part : parts) {
    weights.push_back(part.weights);
    biases.push_back(
        as_vector(part.bias ? part.bias : scalar_like(part.x, 0), part.weights.dim(1)));
  }
  const Origin& origin = match.node.origin();
  graph.set_origin({origin.name, origin.op_type, parts[0].allows_bfloat16});
  const Value merged = matmul(parts[0].x, join_columns(weights)) + concat(biases, 0);
  graph.set_origin(origin);

  Values inputs = match.node.inputs();
  Dim start = 0;
  for (int i = 0; i < 3; ++i) {
    inputs[i] = slice(merged, -1, start, weights[i].dim(1));
    start = start + weights[i].dim(1);
    for (auto move = parts[i].moves.rbegin(); move != parts[i].moves.rend(); ++move) {
      inputs[i] = graph.add((*move)->op(), {inputs[i]});
    }
  }
  return graph.add(match.op, inputs);
}

}  // namespace

void merge_projections(Graph& graph) {
  rewrite(graph, {fold_constants, merge<Attention>, merge<RaggedAttention>});
}

}  // namespace kiln::cpu
