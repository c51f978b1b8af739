#pragma once

#include "ir/graph.h"
#include "opset/patches.h"

namespace kiln {

Types infer(const MaxPoolIndices& op, TypeRules& rules);
Types infer(const AddPatches& op, TypeRules& rules);

}  // namespace kiln
