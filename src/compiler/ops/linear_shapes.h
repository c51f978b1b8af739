#pragma once

#include "common/op_defs/window.h"
#include "compiler/ir/type_rules.h"

// The shapes of the results of `MatMul` and `Conv`, for the ops that do the same to other types.

namespace kiln {

Dims matmul_shape(TypeRules& rules);
Dims convolved_shape(const Conv& op, TypeRules& rules);

}  // namespace kiln
