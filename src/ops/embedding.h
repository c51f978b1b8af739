#pragma once

#include "ir/graph.h"
#include "opset/embedding.h"

namespace kiln {

Types infer(const EmbeddingBag& op, TypeRules& rules);

}  // namespace kiln
