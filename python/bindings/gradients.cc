#include "common.h"
#include "kiln/compiler.h"

namespace kiln::python {
namespace {

std::vector<std::string> to_names(const nb::list& list) {
  std::vector<std::string> names;
  for (const nb::handle name : list) names.push_back(to_string(name));
  return names;
}

double number(nb::handle optimizer, const char* name) {
  const nb::object value = optimizer.attr(name);
  double result = 0;
  if (nb::try_cast(value, result)) return result;
  throw Error(std::string(name) + " must be a number, but is " + class_name(value));
}

bool flag(nb::handle optimizer, const char* name) {
  return static_cast<bool>(nb::bool_(optimizer.attr(name)));
}

LearningRate learning_rate(nb::handle optimizer) {
  const nb::object rate = optimizer.attr("learning_rate");
  if (nb::isinstance<nb::str>(rate)) return to_string(rate);
  return number(optimizer, "learning_rate");
}

Optimizer to_sgd(nb::handle sgd) {
  return SGD{learning_rate(sgd), number(sgd, "momentum"), number(sgd, "weight_decay"),
             flag(sgd, "nesterov")};
}

Optimizer to_adagrad(nb::handle adagrad) {
  return Adagrad{learning_rate(adagrad), number(adagrad, "epsilon"),
                 number(adagrad, "weight_decay")};
}

Optimizer to_adam(nb::handle adam) {
  return Adam{learning_rate(adam),          number(adam, "beta1"),
              number(adam, "beta2"),        number(adam, "epsilon"),
              number(adam, "weight_decay"), flag(adam, "decoupled_weight_decay")};
}

template <Optimizer (*convert)(nb::handle)>
void use_optimizer(CompileOptions& options, nb::handle optimizer) {
  if (options.training) options.training->optimizer = convert(optimizer);
}

void set_gradients(CompileOptions& options, nb::handle of, const nb::list& wrt) {
  options.gradients = Gradients{to_string(of), to_names(wrt)};
}

void set_training(CompileOptions& options, nb::handle loss, const nb::list& weights,
                  const nb::list& unit_rows, const nb::dict& assign) {
  Training training{to_string(loss), to_names(weights), {}, to_names(unit_rows), {}};
  for (const auto [name, output] : assign) training.assign[to_string(name)] = to_string(output);
  options.training = std::move(training);
}

}  // namespace

void bind_gradients(nb::module_& module) {
  module.def("set_gradients", &set_gradients);
  module.def("set_training", &set_training);
  module.def("use_sgd", &use_optimizer<to_sgd>);
  module.def("use_adagrad", &use_optimizer<to_adagrad>);
  module.def("use_adam", &use_optimizer<to_adam>);
}

}  // namespace kiln::python
