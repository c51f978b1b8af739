#pragma once

#include "ir/graph.h"
#include "opset/gpu.h"

namespace kiln {

Types infer(const GpuElementwise& op, TypeRules& rules);
Types infer(const GpuMatMul& op, TypeRules& rules);
Types infer(const GpuConv& op, TypeRules& rules);
Types infer(const GpuAttention& op, TypeRules& rules);

}  // namespace kiln
