#pragma once

#include "common/op_defs/resize.h"
#include "common/op_defs/sampling.h"
#include "compiler/ir/graph.h"

namespace kiln {

Types infer(const Resample& op, TypeRules& rules);
Types infer(const SamplePoints& op, TypeRules& rules);
Types infer(const RoiPool& op, TypeRules& rules);

}  // namespace kiln
