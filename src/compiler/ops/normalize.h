#pragma once

#include "common/op_defs/normalize.h"
#include "compiler/ir/graph.h"

namespace kiln {

Types infer(const Softmax& op, TypeRules& rules);
Types infer(const LayerNorm& op, TypeRules& rules);
Types infer(const InstanceNorm& op, TypeRules& rules);

Value decompose(const Softmax& op, const Values& inputs);
Value decompose(const LayerNorm& op, const Values& inputs);
Value decompose(const InstanceNorm& op, const Values& inputs);

Value softmax(Value x, int64_t axis, bool log = false);
/// The gain and the bias may be null.
Value layer_norm(const LayerNorm& op, Value x, Value gain, Value bias);

}  // namespace kiln
