#include "compiler/ops/training.h"

#include "compiler/ir/type_rules.h"

namespace kiln {

Types infer(const OptimizerStep& op, TypeRules& rules) {
  rules.require_dtype(OptimizerStep::kCount, DType::kInt64);
  rules.require_dtype(OptimizerStep::kRate, DType::kFloat32);
  for (int i = 0; i < op.weight_count(); ++i) {
    rules.require_dtype(OptimizerStep::input_of(i, OptimizerStep::kWeight), DType::kFloat32);
    rules.require_dtype(OptimizerStep::input_of(i, OptimizerStep::kGradient), DType::kFloat32);
  }
  for (int i = op.first_assignment(); i < rules.input_count(); i += 2) {
    rules.require_same_dtype(i, i + 1);
    rules.require_equal(rules.input(i).size(), rules.input(i + 1).size(),
                        "the sizes of a tensor and of its new value");
  }
  return {};
}

Types infer(const Snapshot& /*op*/, TypeRules& rules) { return {rules.input(0)}; }

}  // namespace kiln
