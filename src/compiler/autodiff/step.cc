#include "compiler/autodiff/step.h"

#include "compiler/autodiff/backpropagate.h"
#include "compiler/ops/random.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/training.h"

namespace kiln {
namespace {

/// Makes seeded random numbers follow from the count of steps, which a checkpoint holds.
void draw_by_step(Graph& graph, Value count) {
  for (auto position = graph.begin(); position != graph.end();) {
    Node& node = *position++;
    const auto* random = node.op().as<Random>();
    if (!random || !random->has_seed) continue;
    graph.insert_before(node);
    graph.replace_uses(node.output(), graph.add(*random, {count}));
    graph.erase(node);
  }
  graph.insert_at_end();
}

/// An output may be a weight, or come to be a view of one once the graph is simplified.
void snapshot_outputs(Graph& graph) {
  Values outputs = graph.outputs();
  for (Value& output : outputs) {
    if (output.type().is_tensor() && output.dtype() == DType::kFloat32) {
      output = graph.add(Snapshot{}, {output});
    }
  }
  graph.set_outputs(outputs);
}

}  // namespace

void add_step(const StepPlan& plan, AddState add_state) {
  using Kind = UpdateRule::Kind;
  Graph& graph = plan.loss.graph();
  const UpdateRule& rule = plan.rule;
  const std::vector<Gradient> gradients = backpropagate(plan.loss, plan.weights);

  const Value count = add_state("step", {DType::kInt64});
  Values inputs = {count, plan.rate};
  for (size_t i = 0; i < plan.weights.size(); ++i) {
    const Value weight = plan.weights[i];
    const Gradient& gradient = gradients[i];
    if (gradient.is_zero()) fail("the loss has no gradient with respect to '{}'", weight.name());
    graph.set_origin({weight.name() + ".grad", "Gradient"});
    inputs.push_back(weight);
    if (gradient.is_sparse() && rule.skips_zeros()) {
      inputs.insert(inputs.end(), {concat(gradient.rows, 0), concat(gradient.indices, 0)});
    } else {
      inputs.insert(inputs.end(), {gradient.dense(weight), Value()});
    }
    const auto add_moment = [&](bool is_needed, std::string_view name) {
      inputs.push_back(is_needed
                           ? add_state(fmt::format("{}/{}", name, weight.name()), weight.type())
                           : Value());
    };
    const bool is_adam = rule.kind == Kind::kAdam;
    add_moment(is_adam || rule.momentum != 0, is_adam ? "mean" : "velocity");
    add_moment(rule.kind != Kind::kSgd, is_adam ? "mean_square" : "sum_of_squares");
  }
  for (const auto& [state, value] : plan.assignments) inputs.insert(inputs.end(), {state, value});

  graph.set_origin({"optimizer", "Step"});
  snapshot_outputs(graph);
  graph.add_all(OptimizerStep{rule, plan.unit_rows}, inputs);
  draw_by_step(graph, count);
}

}  // namespace kiln
