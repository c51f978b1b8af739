#include "compiler/frontend/expect.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/index.h"
#include "compiler/ops/normalize.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/shape.h"

namespace kiln::frontend::onnx {
namespace {

Value total(Value x) { return reshape(sum(x, axis_range(0, x.rank())), {}); }

/// `log_probabilities` is [batch, classes, ...]. Inputs 1 and 2 are the targets and the weights.
Value negative_log_likelihood(const NodeContext& node, Value log_probabilities) {
  enum class Reduction : uint8_t { kNone, kSum, kMean };
  const auto reduction = node.get_choice<Reduction>(
      "reduction", "mean",
      {{"none", Reduction::kNone}, {"sum", Reduction::kSum}, {"mean", Reduction::kMean}});
  const Value class_weights = node.optional_input(2);
  expect_shape(class_weights, {log_probabilities.dim(1)}, "weight");
  Dims shape = log_probabilities.shape();
  shape.erase(shape.begin() + 1);
  expect_integer(node.input(1), "target");
  expect_shape(node.input(1), shape, "target");

  Value targets = cast(node.input(1), DType::kInt64);
  Value is_ignored;
  if (const auto ignored = node.find<int64_t>("ignore_index")) {
    is_ignored = equal(targets, reshape(ints_constant(node.graph(), {*ignored}), {}));
  }
  const auto unless_ignored = [&](Value x) {
    return is_ignored ? select(is_ignored, scalar_like(x, 0), x) : x;
  };
  targets = unless_ignored(targets);

  Value losses = -squeeze(gather_elements(log_probabilities, unsqueeze(targets, {1}), 1), {1});
  Value weights = filled(node.graph(), shape, 1, losses.dtype());
  if (class_weights) {
    weights = gather(widened(class_weights), targets, 0);
    losses = losses * weights;
  }
  losses = unless_ignored(losses);
  if (reduction != Reduction::kNone) losses = total(losses);
  if (reduction == Reduction::kMean) losses = losses / total(unless_ignored(weights));
  return cast(losses, node.input(0).dtype());
}

Values import_negative_log_likelihood_loss(const NodeContext& node) {
  expect_float(node.input(0), "input");
  return {negative_log_likelihood(node, widened(node.input(0)))};
}

Values import_softmax_cross_entropy_loss(const NodeContext& node) {
  const Value log_probabilities = softmax(widened(node.input(0)), 1, true);
  return {negative_log_likelihood(node, log_probabilities),
          cast(log_probabilities, node.input(0).dtype())};
}

}  // namespace

Operators loss_operators() {
  return {
      {"NegativeLogLikelihoodLoss", 12, import_negative_log_likelihood_loss},
      {"SoftmaxCrossEntropyLoss", 12, import_softmax_cross_entropy_loss},
  };
}

}  // namespace kiln::frontend::onnx
