#pragma once

#include "common/op_defs/index.h"
#include "compiler/ir/graph.h"

namespace kiln {

Types infer(const GatherElements& op, TypeRules& rules);
Types infer(const GatherNd& op, TypeRules& rules);
Types infer(const ScatterElements& op, TypeRules& rules);
Types infer(const ScatterNd& op, TypeRules& rules);
Types infer(const NonZero& op, TypeRules& rules);
Types infer(const ArgExtreme& op, TypeRules& rules);
Types infer(const TopK& op, TypeRules& rules);
Types infer(const UniqueRows& op, TypeRules& rules);

/// The axis may be negative.
Value gather_elements(Value x, Value indices, int64_t axis);
/// `x` may have any real type.
Value non_zero(Value x);
/// 0, 1, ... up to `count`, shaped to broadcast along `axis` of a tensor of `rank` axes.
Value positions_along(Graph& graph, const Dim& count, int64_t axis, int rank);

}  // namespace kiln
