#pragma once

#include "common/op_defs/reduce.h"
#include "compiler/ir/graph.h"

namespace kiln {

Types infer(const Reduce& op, TypeRules& rules);

/// Keeps the reduced axes, at size 1. They may be negative and in any order; with none, returns
/// `x`.
Value reduce(Reduce::Fn fn, Value x, const Ints& axes);
Value sum(Value x, const Ints& axes);
Value mean(Value x, const Ints& axes);

}  // namespace kiln
