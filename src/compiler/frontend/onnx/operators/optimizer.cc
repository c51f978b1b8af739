// One step of an optimizer. The inputs are the learning rate, the number of steps so far, and then
// runs of equal length: the weights, their gradients, and each kind of state. The outputs are the
// new weights and states, in the same way.

#include "compiler/frontend/onnx/node_context.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/shape.h"

namespace kiln::frontend::onnx {
namespace {

constexpr std::string_view kTrainingDomain = "ai.onnx.preview.training";

/// All of the weights' type.
struct OptimizerInputs {
  Value rate;
  Value count;
  Value weights;
  /// With the gradient of the L2 penalty added.
  Value gradient;
  Values states;

  /// `later` on every step but the first, and 1 on that.
  Value after_first(Value later) const {
    return select(less(scalar_like(count, 0), count), later, scalar_like(count, 1));
  }
};

/// `update` gives the new weights and then the new states.
Values update_each(const NodeContext& node, int state_count,
                   FunctionRef<Values(const OptimizerInputs&)> update) {
  const int tensors = (node.input_count() - 2) / (2 + state_count);
  if (tensors < 1 || node.input_count() != 2 + tensors * (2 + state_count)) {
    fail("there must be 2 inputs and then {} for each tensor, but there are {}", 2 + state_count,
         node.input_count());
  }
  const float penalty = node.get_float("norm_coefficient", 0);
  Values outputs(tensors * (1 + state_count));
  for (int i = 0; i < tensors; ++i) {
    const auto input = [&](int run) { return node.input(2 + run * tensors + i); };
    const Value weights = input(0);
    const auto number = [&](int index) {
      return cast(reshape(node.input(index), {}), weights.dtype());
    };
    OptimizerInputs step{number(0), number(1), weights, weights * penalty + input(1)};
    for (int state = 0; state < state_count; ++state) step.states.push_back(input(2 + state));
    const Values results = update(step);
    for (int run = 0; run <= state_count; ++run) outputs[run * tensors + i] = results[run];
  }
  return outputs;
}

Values adagrad(const NodeContext& node) {
  const float decay = node.get_float("decay_factor", 0);
  const float epsilon = node.get_float("epsilon", 1e-6F);
  return update_each(node, 1, [&](const OptimizerInputs& step) -> Values {
    const Value rate = step.rate / (step.count * decay + 1);
    const Value squares = step.states[0] + step.gradient * step.gradient;
    return {step.weights - rate * step.gradient / (sqrt(squares) + epsilon), squares};
  });
}

Values adam(const NodeContext& node) {
  const double alpha = node.get_float("alpha", 0.9F);
  const double beta = node.get_float("beta", 0.999F);
  const double epsilon = node.get_float("epsilon", 1e-6F);
  const double shrinkage = node.get_float("norm_coefficient_post", 0);
  return update_each(node, 2, [&](const OptimizerInputs& step) -> Values {
    const auto debias = [&](double decay) {
      return 1 - binary(BinaryFn::kPow, scalar_like(step.count, decay), step.count);
    };
    const Value rate = step.rate * step.after_first(sqrt(debias(beta)) / debias(alpha));
    const Value mean = step.states[0] * alpha + step.gradient * (1 - alpha);
    const Value squares = step.states[1] * beta + step.gradient * step.gradient * (1 - beta);
    const Value moved = step.weights - rate * mean / (sqrt(squares) + epsilon);
    return {moved * (1 - shrinkage), mean, squares};
  });
}

Values momentum(const NodeContext& node) {
  const auto alpha = node.get<float>("alpha");
  const auto beta = node.get<float>("beta");
  const bool nesterov =
      node.get_choice<bool>("mode", "", {{"standard", false}, {"nesterov", true}});
  return update_each(node, 1, [&](const OptimizerInputs& step) -> Values {
    const Value velocity =
        step.states[0] * alpha + step.gradient * step.after_first(scalar_like(step.count, beta));
    const Value direction = nesterov ? step.gradient + velocity * alpha : velocity;
    return {step.weights - step.rate * direction, velocity};
  });
}

}  // namespace

Operators optimizer_operators() {
  return {
      {"Adagrad", 1, adagrad, kTrainingDomain},
      {"Adam", 1, adam, kTrainingDomain},
      {"Momentum", 1, momentum, kTrainingDomain},
  };
}

}  // namespace kiln::frontend::onnx
