#include "compiler/driver/differentiate.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>

#include "common/base/tensor_view.h"
#include "common/package/checksum.h"
#include "common/package/contents.h"
#include "compiler/autodiff/backpropagate.h"
#include "compiler/autodiff/step.h"
#include "compiler/backends/builtin.h"
#include "compiler/driver/pipeline.h"
#include "compiler/frontend/errors.h"
#include "compiler/ops/constants.h"

namespace kiln {
namespace {

using frontend::ImportedModel;
using frontend::Weight;
using Names = std::vector<std::string>;

void require_distinct(const Names& names) {
  std::set<std::string_view> seen;
  for (const std::string& name : names) {
    if (!seen.insert(name).second) fail("'{}' is named twice", name);
  }
}

Value require_floats(Value value, std::string_view name) {
  if (value.type().is_tensor() && is_float(value.dtype())) return value;
  fail("'{}' must be a tensor of floats, but is {}", name, value.type().text());
}

Value find_output(const ImportedModel& model, const std::string& name) {
  const auto found = std::ranges::find(model.output_names, name);
  if (found == model.output_names.end()) {
    fail("the model has no output '{}'; its outputs are {}", name,
         frontend::quoted_list(model.output_names));
  }
  return require_floats(model.graph->outputs()[found - model.output_names.begin()], name);
}

/// Null if there is none. Lifted initializers are inputs too.
Value find_input(const ImportedModel& model, const std::string& name) {
  const Values& inputs = model.graph->inputs();
  const auto found = std::ranges::find(inputs, name, &Value::name);
  return found == inputs.end() ? Value() : *found;
}

void add_gradients(ImportedModel& model, const Gradients& gradients) {
  if (gradients.wrt.empty()) fail("the list of inputs and initializers is empty");
  require_distinct(gradients.wrt);
  Values variables;
  for (const std::string& name : gradients.wrt) {
    const Value variable = find_input(model, name);
    if (!variable) fail("the model has no initializer or unfrozen input '{}'", name);
    variables.push_back(require_floats(variable, name));
  }
  Values outputs = model.graph->outputs();
  const std::vector<Gradient> found = backpropagate(find_output(model, gradients.of), variables);
  for (size_t i = 0; i < variables.size(); ++i) {
    const std::string name = gradients.wrt[i] + ".grad";
    if (std::ranges::count(model.output_names, name) > 0) {
      fail("the model has an output '{}' already", name);
    }
    model.graph->set_origin({name, "Gradient"});
    const Value output = outputs.emplace_back(found[i].dense(variables[i]));
    if (output.name().empty()) output.set_name(name);
    model.output_names.push_back(name);
  }
  model.graph->set_outputs(outputs);
}

/// Makes constants again of the initializers that were lifted only to be differentiated.
void restore_constants(ImportedModel& model, const CompileOptions& options) {
  if (options.all_replaceable) return;
  Graph& graph = *model.graph;
  const auto is_kept = [&](const Weight& weight) {
    return weight.is_state || options.replaceable.contains(weight.name);
  };
  for (const Weight& weight : model.weights) {
    if (is_kept(weight)) continue;
    const Value input = find_input(model, weight.name);
    graph.insert_before(*std::next(graph.begin(), std::ssize(graph.inputs())));
    graph.replace_uses(input, graph.add_constant(weight.value));
    graph.remove_input(input);
    model.fixed_weights[weight.name] = tensor_checksum(weight.value);
  }
  graph.insert_at_end();
  std::erase_if(model.weights, std::not_fn(is_kept));
}

double non_negative(double value, std::string_view name) {
  if (value >= 0 && std::isfinite(static_cast<float>(value))) return value;
  fail("{} must be finite and not negative, but is {}", name, value);
}

double fraction(double value, std::string_view name) {
  if (value >= 0 && value < 1) return value;
  fail("{} must be at least 0 and below 1, but is {}", name, value);
}

/// With none, a weight that has had no gradient yet would move by 0 / 0.
double checked_epsilon(double value) {
  if (static_cast<float>(non_negative(value, "epsilon")) > 0) return value;
  fail("epsilon must be positive in float32, but is {}", value);
}

UpdateRule rule_of(const SGD& sgd) {
  if (sgd.nesterov && sgd.momentum == 0) fail("nesterov needs a momentum");
  return {.kind = UpdateRule::Kind::kSgd,
          .momentum = fraction(sgd.momentum, "momentum"),
          .weight_decay = non_negative(sgd.weight_decay, "weight_decay"),
          .nesterov = sgd.nesterov};
}

UpdateRule rule_of(const Adagrad& adagrad) {
  return {.kind = UpdateRule::Kind::kAdagrad,
          .epsilon = checked_epsilon(adagrad.epsilon),
          .weight_decay = non_negative(adagrad.weight_decay, "weight_decay")};
}

UpdateRule rule_of(const Adam& adam) {
  return {.kind = UpdateRule::Kind::kAdam,
          .momentum = fraction(adam.beta1, "beta1"),
          .square_momentum = fraction(adam.beta2, "beta2"),
          .epsilon = checked_epsilon(adam.epsilon),
          .weight_decay = non_negative(adam.weight_decay, "weight_decay"),
          .decoupled_decay = adam.decoupled_weight_decay};
}

Value learning_rate(ImportedModel& model, const LearningRate& rate) {
  Graph& graph = *model.graph;
  if (const auto* number = std::get_if<double>(&rate)) {
    return scalar(graph, non_negative(*number, "learning_rate"), DType::kFloat32);
  }
  const auto& name = std::get<std::string>(rate);
  if (name.empty()) fail("the learning rate's input needs a name");
  if (find_input(model, name))
    fail("the model already has a tensor named '{}', so it cannot name the learning rate", name);
  const Values weights(graph.inputs().end() - std::ssize(model.weights), graph.inputs().end());
  const Value input = graph.add_input({DType::kFloat32}, name);
  // The weights must stay the last inputs.
  for (const Value old : weights) {
    graph.replace_uses(old, old.is_invariant() ? graph.add_invariant_input(old.type(), old.name())
                                               : graph.add_input(old.type(), old.name()));
    graph.remove_input(old);
  }
  return input;
}

Value find_state(const ImportedModel& model, const std::string& name) {
  if (std::ranges::count(model.weights, name, &Weight::name) == 0) {
    fail("the model has no initializer '{}'", name);
  }
  const Value state = find_input(model, name);
  if (state.dtype() != DType::kFloat32) {
    fail("'{}' must be float32, but is {}", name, state.type().text());
  }
  return state;
}

/// Trained and assigned initializers.
Names state_names(const Training& training) {
  Names names = training.weights;
  for (const auto& [name, output] : training.assign) names.push_back(name);
  return names;
}

void add_training(ImportedModel& model, const Training& training) {
  if (training.weights.empty()) fail("no weights are named");
  require_distinct(state_names(training));
  StepPlan plan;
  std::visit(
      [&](const auto& optimizer) {
        plan.rule = rule_of(optimizer);
        plan.rate = learning_rate(model, optimizer.learning_rate);
      },
      training.optimizer);
  plan.loss = find_output(model, training.loss);
  for (const std::string& name : training.weights) {
    plan.weights.push_back(find_state(model, name));
    plan.unit_rows.push_back(std::ranges::count(training.unit_rows, name));
  }
  for (const std::string& name : training.unit_rows) {
    if (std::ranges::count(training.weights, name) == 0) {
      fail("'{}' is listed in unit_rows, but is not trained", name);
    }
    const Type& type = find_state(model, name).type();
    if (type.rank() < 2) fail("'{}' is listed in unit_rows, but is {}", name, type.text());
  }
  for (const auto& [name, output] : training.assign) {
    const Value state = find_state(model, name);
    const Value value = find_output(model, output);
    if (!compatible(state.type(), value.type())) {
      fail("'{}' is {}, so it cannot take the value of '{}', which is {}", name,
           state.type().text(), output, value.type().text());
    }
    plan.assignments.emplace_back(state, value);
  }

  add_step(plan, [&](const std::string& key, const Type& type) {
    const std::string name = std::string(kOptimizerPrefix) + key;
    if (find_input(model, name))
      fail("the model has a tensor named '{}', and the optimizer needs that name", name);
    const Tensor zeros(type.dtype, to_ints(type.shape).value_or(Ints()));
    std::fill_n(view_of(zeros).as<std::byte>(), zeros.byte_size(), std::byte{0});
    model.weights.push_back({name, zeros, true});
    return model.graph->add_input(type, name);
  });
}

}  // namespace

frontend::ImportOptions with_variables(frontend::ImportOptions import,
                                       const CompileOptions& options) {
  if (options.gradients) {
    import.replaceable.names.insert(options.gradients->wrt.begin(), options.gradients->wrt.end());
  }
  if (options.training) {
    for (const std::string& name : state_names(*options.training)) import.lifted.names.insert(name);
  }
  return import;
}

void differentiate(ImportedModel& model, const CompileOptions& options) {
  if (!options.gradients && !options.training) return;
  if (options.training && !compiler_registry().at(options.backend).is_host()) {
    fail("training runs only on the host's processor, and not on the backend '{}'",
         options.backend);
  }
  prepare(*model.graph);
  if (options.gradients) {
    with_context([] { return std::string("gradients"); },
                 [&] { add_gradients(model, *options.gradients); });
    restore_constants(model, options);
  }
  if (options.training) {
    with_context([] { return std::string("training"); },
                 [&] { add_training(model, *options.training); });
  }
  model.graph->set_origin({});
}

}  // namespace kiln
