#include "compiler/ops/suppression.h"

#include "compiler/ir/type_rules.h"

namespace kiln {

Types infer(const NonMaxSuppression& op, TypeRules& rules) {
  for (int input = 0; input < (rules.has_input(4) ? 5 : 4); ++input) {
    rules.require_rank(input, input < 2 ? 3 : 0);
    input == 2 ? rules.require_dtype(input, DType::kInt64) : rules.require_float(input);
  }
  const Dims boxes = rules.input(0).shape;
  const Dims scores = rules.input(1).shape;
  rules.require_equal(boxes[0], scores[0], "the batch sizes of the boxes and the scores");
  rules.require_equal(boxes[1], scores[2], "the numbers of boxes and of scores");
  rules.require_equal(boxes[2], 4, "the actual and the expected coordinates of a box");
  return {{DType::kInt64, {op.count.symbols.at(0), 3}}};
}

}  // namespace kiln
