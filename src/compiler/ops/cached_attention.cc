#include "compiler/ops/cached_attention.h"

#include "compiler/ir/type_rules.h"

namespace kiln {

Types infer(const CachedAttention& op, TypeRules& rules) {
  const auto require_floats = [&](int index, const Dims& shape) {
    if (!rules.has_input(index)) return;
    rules.require_dtype(index, DType::kFloat32);
    rules.require_rank(index, static_cast<int>(shape.size()));
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      rules.require_equal(rules.input(index).shape[axis], shape[axis],
                          "an operand's size and the cache's");
    }
  };
  const Dim tokens = rules.input(0).dim(0), heads = rules.input(0).dim(1);
  const CacheSlot& slot = op.slot;
  require_floats(0, {tokens, floor_div(heads, Dim(slot.heads)) * slot.heads, slot.key_depth});
  require_floats(1, {tokens, slot.heads, slot.key_depth});
  require_floats(2, {tokens, slot.heads, slot.value_depth});
  if (rules.has_input(3)) {
    const Type& bias = rules.input(3);
    require_floats(3, {bias.dim(0) == 1 ? 1 : heads, bias.dim(1)});
  }
  require_floats(4, {heads});
  return {{DType::kFloat32, {tokens, heads, slot.value_depth}}};
}

}  // namespace kiln
