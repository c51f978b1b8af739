#pragma once

#include "common/op_defs/math.h"
#include "compiler/ir/graph.h"

namespace kiln {

Types infer(const Cumulative& op, TypeRules& rules);
Types infer(const Determinant& op, TypeRules& rules);
Types infer(const MatrixInverse& op, TypeRules& rules);
Types infer(const BitCast& op, TypeRules& rules);

}  // namespace kiln
