#pragma once

#include "ir/graph.h"
#include "opset/training.h"

namespace kiln {

Types infer(const TakeStep& op, TypeRules& rules);
Types infer(const Snapshot& op, TypeRules& rules);

}  // namespace kiln
