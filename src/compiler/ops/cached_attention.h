#pragma once

#include "common/op_defs/cache.h"
#include "compiler/ir/graph.h"

namespace kiln {

Types infer(const CachedAttention& op, TypeRules& rules);

}  // namespace kiln
