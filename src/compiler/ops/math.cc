#include "compiler/ops/math.h"

#include "compiler/ir/type_rules.h"

namespace kiln {
namespace {

int stored_bits(DType dtype) { return dtype == DType::kBool ? 8 : bit_width(dtype); }

}  // namespace

Types infer(const Cumulative& op, TypeRules& rules) {
  rules.require_real(0);
  KILN_ASSERT(op.axis >= 0 && op.axis < rules.input(0).rank());
  return {rules.input(0)};
}

Types infer(const MatrixInverse& /*op*/, TypeRules& rules) {
  rules.require_float(0);
  rules.require_min_rank(0, 2);
  rules.require_equal(rules.input(0).dim(-2), rules.input(0).dim(-1),
                      "the numbers of rows and of columns");
  return {rules.input(0)};
}

Types infer(const Determinant& /*op*/, TypeRules& rules) {
  Type type = infer(MatrixInverse{}, rules).front();
  type.shape.resize(type.rank() - 2);
  return {type};
}

Types infer(const BitCast& op, TypeRules& rules) {
  const Type& x = rules.input(0);
  if (x.dtype == DType::kString || op.to == DType::kString ||
      stored_bits(x.dtype) != stored_bits(op.to)) {
    fail("the bits of {} cannot be read as {}: both must be numbers of one width",
         dtype_name(x.dtype), dtype_name(op.to));
  }
  return {{op.to, x.shape}};
}

}  // namespace kiln
