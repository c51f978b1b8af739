#include "compiler/passes/fold_affine.h"

#include <algorithm>
#include <cmath>

#include "compiler/ops/linear.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/window.h"
#include "compiler/passes/fold.h"
#include "compiler/passes/patterns.h"

namespace kiln {
namespace {

/// A convolution or matmul with constant weights and perhaps a bias, that has one user.
struct AffineLayer {
  Node* node;
  int64_t channel_axis;
  Value bias;
};

std::optional<AffineLayer> match_layer(Value x) {
  if (x.dtype() != DType::kFloat32 || !is_used_once(x)) return std::nullopt;
  const auto biased = match_binary(x, BinaryFn::kAdd);
  const Value sums = biased ? biased->a : x;
  const auto conv = sums.match_sole<Conv>();
  if ((!conv && !sums.match_sole<MatMul>()) || !sums.node().input(1).is_invariant())
    return std::nullopt;
  const int64_t axis = conv && !conv->op.channels_last ? 1 : sums.rank() - 1;
  if (biased && !is_vector_along(biased->b, sums.shape(), axis)) return std::nullopt;
  return AffineLayer{&sums.node(), axis, biased ? biased->b : Value()};
}

/// Infinite and extreme scales do not distribute over a sum of floats. A replaceable factor is
/// trusted.
bool is_moderate(Value scale, BinaryFn fn) {
  if (!scale.constant()) return fn == BinaryFn::kMul;
  return std::ranges::all_of(scale.constant()->elements<float>(), [&](float value) {
    return std::abs(value) < 1e12F && (fn == BinaryFn::kMul || std::abs(value) > 1e-12F);
  });
}

/// Whether the largest of the scaled weights stays so far inside float32's range that none
/// overflows, and any that underflows is lost in its rounding. Trained BatchNorms have dead
/// channels with scales near zero, and those must not stop the others from folding.
bool stays_in_range(Value weights, Value scale, BinaryFn fn) {
  if (!scale.constant()) return true;
  double factor = 0;
  for (const double value : scale.constant()->elements<float>()) {
    factor = std::max(factor, std::abs(fn == BinaryFn::kMul ? value : 1 / value));
  }
  const double largest = factor * (weights.constant() ? largest_magnitude(weights) : 1);
  return largest == 0 || (largest > 1e-24 && largest < 1e30);
}

/// A large addend rounds the sum visibly, whatever follows it.
bool rounds_little(Value addend) { return !addend.constant() || largest_magnitude(addend) < 1e5; }

std::optional<Value> fold_into_layer(Match<Binary> match) {
  const BinaryFn fn = match.op.fn;
  const Value constant = match.input(1);
  const std::optional<AffineLayer> layer = match_layer(match.input(0));
  if (!layer || !is_vector_along(constant, match.input(0).shape(), layer->channel_axis)) {
    return std::nullopt;
  }
  const Node& node = *layer->node;
  if (fn == BinaryFn::kAdd && layer->bias && rounds_little(layer->bias) &&
      rounds_little(constant) && !adds_rounding_offset(match.input(0)) &&
      !adds_rounding_offset(match.output())) {
    return node.output() + (layer->bias + constant);
  }
  if (fn == BinaryFn::kSub) return match.input(0) + -constant;
  const Value weights = node.input(1);
  if ((fn != BinaryFn::kMul && fn != BinaryFn::kDiv) || !is_moderate(constant, fn) ||
      !stays_in_range(weights, constant, fn)) {
    return std::nullopt;
  }
  node.graph().set_origin(node.origin());
  const Value scale = along_axis(constant, node.op().as<Conv>() ? 0 : -1, weights.rank());
  const Value sums = node.graph().add(node.op(), {node.input(0), binary(fn, weights, scale)});
  return layer->bias ? sums + binary(fn, layer->bias, constant) : sums;
}

}  // namespace

void fold_affine(Graph& graph) { rewrite(graph, {fold_constants, fold_into_layer}); }

}  // namespace kiln
