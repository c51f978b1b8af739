#pragma once

#include <optional>

#include "common/op_defs/custom.h"
#include "compiler/ir/graph.h"

namespace kiln {

Types infer(const Custom& op, TypeRules& rules);
Types infer(const CustomGrad& op, TypeRules& rules);

/// The number of arithmetic operations that a plugin declares for the node. Null for one that is
/// not a `Custom`, or has no cost.
std::optional<double> custom_operations(const Node& node, FunctionRef<int64_t(const Dim&)> size_of);

}  // namespace kiln
