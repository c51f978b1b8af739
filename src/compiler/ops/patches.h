#pragma once

#include "common/op_defs/patches.h"
#include "compiler/ir/graph.h"

namespace kiln {

Types infer(const MaxPoolIndices& op, TypeRules& rules);
Types infer(const AddPatches& op, TypeRules& rules);

}  // namespace kiln
