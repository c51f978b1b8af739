#include "compiler/ops/fourier.h"

#include "compiler/ir/type_rules.h"
#include "compiler/ops/shape.h"

namespace kiln {

Types infer(const Dft& op, TypeRules& rules) {
  rules.require_float(0);
  rules.require_min_rank(0, 2);
  Type result = rules.input(0);
  const bool is_real_input = op.one_sided && !op.inverse;
  rules.require_at_most(1, result.dim(-1),
                        "the last axis must hold a real or a complex number, but its size is {b}");
  rules.require_at_most(result.dim(-1), is_real_input ? 1 : 2,
                        "the last axis holds too many parts for one number: its size is {a}");
  rules.require_at_most(1, op.length, "the length of the transform must be at least 1, but is {b}");
  result.shape[result.rank() - 2] = is_real_input ? floor_div(op.length, Dim(2)) + 1 : op.length;
  result.shape.back() = op.one_sided && op.inverse ? 1 : 2;
  return {result};
}

Value dft(const Dft& op, Value x, int64_t axis) {
  if (normalize_axis(axis, x.rank()) == x.rank() - 1) {
    fail("the last axis holds real and imaginary parts, and cannot be transformed");
  }
  return swap_axes(x.graph().add(op, {swap_axes(x, axis, -2)}), axis, -2);
}

}  // namespace kiln
