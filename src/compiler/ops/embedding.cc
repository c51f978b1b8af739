#include "compiler/ops/embedding.h"

#include "compiler/ir/type_rules.h"

namespace kiln {

Types infer(const EmbeddingBag& op, TypeRules& rules) {
  rules.require_rank(0, 2);
  op.rows == EmbeddingBag::Rows::kFloats ? rules.require_float(0)
                                         : rules.require_dtype(0, DType::kUint8);
  rules.require_equal(rules.input(0).dim(1), op.stored_width(), "the sizes of the table's rows");

  const bool is_ragged = rules.has_input(3);
  rules.require_integer(1);
  rules.require_rank(1, is_ragged ? 1 : 2);
  const Type& indices = rules.input(1);
  if (rules.has_input(2)) {
    rules.require_dtype(2, DType::kFloat32);
    rules.require_rank(2, indices.rank());
    for (int axis = 0; axis < indices.rank(); ++axis) {
      rules.require_equal(indices.dim(axis), rules.input(2).dim(axis),
                          "the numbers of indices and of weights");
    }
  }
  if (!is_ragged) return {{DType::kFloat32, {indices.dim(0), op.width}}};
  for (const int bound : {3, 4}) rules.require_integer(bound), rules.require_rank(bound, 1);
  rules.require_equal(rules.input(3).dim(0), rules.input(4).dim(0), "the numbers of bags");
  return {{DType::kFloat32, {rules.input(3).dim(0), op.width}}};
}

}  // namespace kiln
