#pragma once

#include "common/op_defs/suppression.h"
#include "compiler/ir/graph.h"

namespace kiln {

Types infer(const NonMaxSuppression& op, TypeRules& rules);

}  // namespace kiln
