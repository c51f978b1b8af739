#pragma once

#include "ir/graph.h"
#include "opset/suppression.h"

namespace kiln {

Types infer(const NonMaxSuppression& op, TypeRules& rules);

}  // namespace kiln
