#pragma once

#include "common/op_defs/gpu/ops.h"
#include "compiler/ir/graph.h"

namespace kiln {

Types infer(const GpuElementwise& op, TypeRules& rules);
Types infer(const GpuMatMul& op, TypeRules& rules);
Types infer(const GpuBlockMatMul& op, TypeRules& rules);
Types infer(const GpuResample& op, TypeRules& rules);
Types infer(const GpuConv& op, TypeRules& rules);
Types infer(const GpuAttention& op, TypeRules& rules);

}  // namespace kiln
