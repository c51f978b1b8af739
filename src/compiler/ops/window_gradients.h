#pragma once

#include "common/op_defs/window_gradients.h"
#include "compiler/ir/graph.h"

namespace kiln {

Types infer(const ConvFilterGrad& op, TypeRules& rules);
Types infer(const PoolGrad& op, TypeRules& rules);

Value decompose(const ConvFilterGrad& op, const Values& inputs);
Value decompose(const PoolGrad& op, const Values& inputs);

}  // namespace kiln
