#pragma once

#include "ir/graph.h"
#include "opset/reduce.h"

namespace kiln {

Types infer(const Reduce& op, TypeRules& rules);

/// Keeps the reduced axes, at size 1. They may be negative and in any order; with none, returns
/// `x`.
Value reduce(Reduce::Fn fn, Value x, const Ints& axes);
Value sum(Value x, const Ints& axes);
Value mean(Value x, const Ints& axes);

}  // namespace kiln
