#include "compile/gradients.h"

#include <limits>

namespace kiln::tool {
namespace {

/// Takes the KEY=VALUE settings of an optimizer, which have the names of its members.
class Settings {
 public:
  explicit Settings(std::span<const std::string> items) {
    for (const std::string& item : items) {
      const auto [key, value] = split_assignment(item, false);
      assign_once(left_, key, value);
    }
  }

  void take(const std::string& key, double& number) {
    if (auto text = extract(key))
      number = parse_number(*text, 0, std::numeric_limits<float>::max());
  }

  void take(const std::string& key, bool& flag) {
    const auto text = extract(key);
    if (text && text != "true" && text != "false") throw UsageError(key + " must be true or false");
    if (text) flag = text == "true";
  }

  /// Text that does not begin like a number names an input.
  void take(const std::string& key, LearningRate& rate) {
    const auto found = left_.find(key);
    if (found == left_.end() || found->second.find_first_of("0123456789+-.") == 0) {
      return take(key, std::get<double>(rate));
    }
    rate = extract(key).value_or("");
  }

  void require_all_taken() const {
    if (left_.empty()) return;
    throw UsageError("there is no setting '" + left_.begin()->first + "'; there are " + keys_);
  }

 private:
  std::optional<std::string> extract(const std::string& key) {
    keys_ += (keys_.empty() ? "" : ", ") + key;
    auto entry = left_.extract(key);
    return entry ? std::optional(entry.mapped()) : std::nullopt;
  }

  std::map<std::string, std::string> left_;
  std::string keys_;
};

Optimizer default_optimizer(const std::string& name) {
  if (name == "sgd") return SGD();
  if (name == "adagrad") return Adagrad();
  if (name == "adam") return Adam();
  throw UsageError("there is no optimizer '" + name + "'; there are sgd, adagrad and adam");
}

void take_own(Settings& settings, SGD& sgd) {
  settings.take("momentum", sgd.momentum);
  settings.take("nesterov", sgd.nesterov);
}

void take_own(Settings& settings, Adagrad& adagrad) { settings.take("epsilon", adagrad.epsilon); }

void take_own(Settings& settings, Adam& adam) {
  settings.take("beta1", adam.beta1);
  settings.take("beta2", adam.beta2);
  settings.take("epsilon", adam.epsilon);
  settings.take("decoupled_weight_decay", adam.decoupled_weight_decay);
}

Optimizer parse_optimizer(const std::string& text) {
  const std::vector<std::string> items = split(text, ',');
  Optimizer optimizer = default_optimizer(items.empty() ? "" : items[0]);
  Settings settings{std::span(items).subspan(1)};
  std::visit(
      [&](auto& chosen) {
        settings.take("learning_rate", chosen.learning_rate);
        settings.take("weight_decay", chosen.weight_decay);
        take_own(settings, chosen);
      },
      optimizer);
  settings.require_all_taken();
  return optimizer;
}

template <class T>
T& begun(std::optional<T>& part) {
  return part ? *part : part.emplace();
}

void require_complete(const CompileOptions& options) {
  if (options.gradients && (options.gradients->of.empty() || options.gradients->wrt.empty())) {
    throw UsageError("gradients need both --gradient-of and --wrt");
  }
  if (options.training && (options.training->loss.empty() || options.training->weights.empty())) {
    throw UsageError("training needs both --loss and --train");
  }
}

}  // namespace

void add_gradient_options(const Command& command, ModelArguments& model) {
  using Text = const std::string&;
  auto& gradients = model.options.gradients;
  command.option("--gradient-of", "OUTPUT", "The output to differentiate",
                 [&](Text name) { begun(gradients).of = name; });
  command
      .option("--wrt", "NAME", "Add the output NAME.grad, for an input or initializer",
              [&](Text name) { begun(gradients).wrt.push_back(name); })
      .repeated();

  auto& training = model.options.training;
  command.option("--loss", "OUTPUT", "Make each run a training step that lowers this output",
                 [&](Text name) { begun(training).loss = name; });
  command
      .option("--train", "NAME", "An initializer to train",
              [&](Text name) { begun(training).weights.push_back(name); })
      .repeated();
  command.option("--optimizer", "NAME[,KEY=VALUE]...", "sgd (the default), adagrad or adam",
                 [&](Text text) { begun(training).optimizer = parse_optimizer(text); });
  command
      .option("--unit-rows", "NAME", "Scale a trained weight's rows to length 1 after each step",
              [&](Text name) { begun(training).unit_rows.push_back(name); })
      .repeated();
  const auto assign = [&](Text text) {
    const auto [name, output] = split_assignment(text, false);
    assign_once(begun(training).assign, name, output);
  };
  command.option("--assign", "NAME=OUTPUT", "Set an initializer to an output on each step", assign)
      .repeated();
  model.deferred.emplace_back(require_complete);
}

}  // namespace kiln::tool
