#pragma once

#include <string>
#include <utility>
#include <vector>

#include "common/base/function_ref.h"
#include "common/op_defs/training.h"
#include "compiler/ir/graph.h"

namespace kiln {

/// What one step of training does. Weights and assigned tensors are inputs that may be overwritten.
struct StepPlan {
  UpdateRule rule;
  Value rate;
  Value loss;
  Values weights;
  /// For each weight, as in `OptimizerStep`.
  Ints unit_rows;
  /// Tensors, each with its next value.
  std::vector<std::pair<Value, Value>> assignments;
};

/// Gives a new input that may be overwritten, and starts as zeros. `key` ends its name.
using AddState = FunctionRef<Value(const std::string& key, const Type& type)>;

/// Ends the graph with the gradients and a `OptimizerStep`. Its outputs stay what they were before
/// the step. Throws if the loss does not depend on some weight.
void add_step(const StepPlan& plan, AddState add_state);

}  // namespace kiln
