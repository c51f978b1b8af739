#include "members.h"

namespace kiln::python {
namespace {

Optimizer to_optimizer(nb::handle source) {
  const Members members(source, "the optimizer's");
  Optimizer optimizer;
  // Python has checked that it is one of the three.
  if (nb::hasattr(source, "momentum")) {
    SGD& sgd = optimizer.emplace<SGD>();
    members.read("momentum", sgd.momentum);
    members.read("nesterov", sgd.nesterov);
  } else if (nb::hasattr(source, "beta1")) {
    Adam& adam = optimizer.emplace<Adam>();
    members.read("beta1", adam.beta1);
    members.read("beta2", adam.beta2);
    members.read("epsilon", adam.epsilon);
    members.read("decoupled_weight_decay", adam.decoupled_weight_decay);
  } else {
    members.read("epsilon", optimizer.emplace<Adagrad>().epsilon);
  }
  const auto read_common = [&](auto& chosen) {
    members.read("learning_rate", chosen.learning_rate);
    members.read("weight_decay", chosen.weight_decay);
  };
  std::visit(read_common, optimizer);
  return optimizer;
}

void set_gradients(CompileOptions& options, nb::handle source) {
  options.gradients = Gradients{to_string(source.attr("of")), to_strings(source.attr("wrt"))};
}

void set_training(CompileOptions& options, nb::handle source) {
  Training training{.loss = to_string(source.attr("loss")),
                    .weights = to_strings(source.attr("weights")),
                    .optimizer = to_optimizer(source.attr("optimizer")),
                    .unit_rows = to_strings(source.attr("unit_rows"))};
  for (const auto [name, output] : as_dict(source.attr("assign"), "outputs")) {
    training.assign[to_string(name)] = to_string(output);
  }
  options.training = std::move(training);
}

}  // namespace

void bind_gradients(nb::module_& module) {
  module.def("set_gradients", &set_gradients);
  module.def("set_training", &set_training);
}

}  // namespace kiln::python
