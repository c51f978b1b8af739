#include "passes/fold_affine.h"

#include <algorithm>
#include <cmath>

#include "ops/linear.h"
#include "ops/shape.h"
#include "ops/window.h"
#include "passes/fold.h"
#include "passes/patterns.h"

namespace kiln {
namespace {

/// A convolution or product with constant weights and perhaps a bias, that has one user.
struct Layer {
  Node* node;
  int64_t channel_axis;
  Value bias;
};

std::optional<Layer> match_layer(Value x) {
  if (x.dtype() != DType::kFloat32 || !is_used_once(x)) return std::nullopt;
  const auto biased = match_binary(x, BinaryFn::kAdd);
  const Value sums = biased ? biased->a : x;
  const auto conv = sums.match_sole<Conv>();
  if ((!conv && !sums.match_sole<MatMul>()) || !sums.node().input(1).is_invariant())
    return std::nullopt;
  const int64_t axis = conv && !conv->op.channels_last ? 1 : sums.rank() - 1;
  if (biased && !is_vector_along(biased->b, sums.shape(), axis)) return std::nullopt;
  return Layer{&sums.node(), axis, biased ? biased->b : Value()};
}

/// Zero, infinite and extreme scales do not distribute over a sum of floats. A replaceable factor
/// is trusted.
bool is_moderate(Value scale, BinaryFn fn) {
  if (!scale.constant()) return fn == BinaryFn::kMul;
  return std::ranges::all_of(scale.constant()->elements<float>(), [&](float value) {
    return std::abs(value) < 1e12F && (fn == BinaryFn::kMul || std::abs(value) > 1e-12F);
  });
}

/// A large addend rounds the sum visibly, and (x + 3 * 2^22) - 3 * 2^22 is written for that reason.
bool rounds_little(Value addend) {
  return !addend.constant() ||
         std::ranges::all_of(addend.constant()->elements<float>(),
                             [](float value) { return std::abs(value) < 1e5F; });
}

std::optional<Value> fold_into_layer(Match<Binary> match) {
  const BinaryFn fn = match.op.fn;
  const Value constant = match.input(1);
  const std::optional<Layer> layer = match_layer(match.input(0));
  if (!layer || !is_vector_along(constant, match.input(0).shape(), layer->channel_axis)) {
    return std::nullopt;
  }
  const Node& node = *layer->node;
  if (fn == BinaryFn::kAdd && layer->bias && rounds_little(layer->bias)) {
    return node.output() + (layer->bias + constant);
  }
  if (fn == BinaryFn::kSub) return match.input(0) + -constant;
  if ((fn != BinaryFn::kMul && fn != BinaryFn::kDiv) || !is_moderate(constant, fn)) {
    return std::nullopt;
  }
  node.graph().set_origin(node.origin());
  const Value weights = node.input(1);
  const Value scale = along_axis(constant, node.op().as<Conv>() ? 0 : -1, weights.rank());
  const Value sums = node.graph().add(node.op(), {node.input(0), binary(fn, weights, scale)});
  return layer->bias ? sums + binary(fn, layer->bias, constant) : sums;
}

}  // namespace

void fold_affine(Graph& graph) { rewrite(graph, {fold_constants, fold_into_layer}); }

}  // namespace kiln
