#pragma once

#include "common/op_defs/training.h"
#include "compiler/ir/graph.h"

namespace kiln {

Types infer(const OptimizerStep& op, TypeRules& rules);
Types infer(const Snapshot& op, TypeRules& rules);

}  // namespace kiln
