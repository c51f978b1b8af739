#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

namespace kiln {

/// Adds an output "NAME.grad" for each name in `wrt`.
struct Gradients {
  /// A float output of the model. If it has several elements, their sum is differentiated.
  std::string of;
  /// Float inputs or initializers.
  std::vector<std::string> wrt;
};

/// A number, or the name of a new input, a float32 scalar, that gives it on each step.
using LearningRate = std::variant<double, std::string>;

// The optimizers have PyTorch's formulas and defaults. `weight_decay` times a weight is added to
// its gradient.

struct SGD {
  LearningRate learning_rate = 1e-3;
  double momentum = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

struct Adagrad {
  LearningRate learning_rate = 1e-2;
  double epsilon = 1e-10;
  double weight_decay = 0;
};

struct Adam {
  LearningRate learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;
  /// Shrinks the weights directly instead, as AdamW does.
  bool decoupled_weight_decay = false;
};

using Optimizer = std::variant<SGD, Adagrad, Adam>;

/// Makes each run take one step of the optimizer, after it has computed the model's outputs.
struct Training {
  /// A float output of the model. If it has several elements, their sum is minimized.
  std::string loss;
  /// The float32 initializers to train.
  std::vector<std::string> weights;
  Optimizer optimizer;
  /// Those of `weights` whose slices along axis 0 are scaled to length 1 after each step.
  std::vector<std::string> unit_rows;
  /// Other float32 initializers, such as running means, and the output that each step sets each to.
  std::map<std::string, std::string> assign;
};

}  // namespace kiln
