#pragma once

#include "common/op_defs/embedding.h"
#include "compiler/ir/graph.h"

namespace kiln {

Types infer(const EmbeddingBag& op, TypeRules& rules);

}  // namespace kiln
