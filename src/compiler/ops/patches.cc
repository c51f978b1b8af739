#include "compiler/ops/patches.h"

#include "compiler/ir/type_rules.h"
#include "compiler/ops/window.h"

namespace kiln {

Types infer(const MaxPoolIndices& op, TypeRules& rules) {
  rules.require_real(0);
  return {{DType::kInt64, pooled_shape(op.window, false, op.ceil_mode, rules)}};
}

Types infer(const AddPatches& op, TypeRules& rules) {
  KILN_ASSERT(std::ssize(op.image) == op.window.rank());
  rules.require_real(0);
  rules.require_rank(0, op.window.rank() + 3);
  const Type& patches = rules.input(0);
  rules.require_equal(patches.dim(2), product(to_dims(op.window.size)),
                      "the length of a patch and the window's size");
  Dims shape = {patches.dim(0), patches.dim(1)};
  for (const Dim& size : op.image) {
    rules.require_at_most(0, size, "the image's size cannot be negative, but is {b}");
    shape.push_back(size);
  }
  return {{patches.dtype, shape}};
}

}  // namespace kiln
