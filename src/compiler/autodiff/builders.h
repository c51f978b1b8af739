#pragma once

#include "compiler/ir/graph.h"

// What several gradient rules build.

namespace kiln {

Value zeros_like(Value x);

/// `value` where the condition holds, and zero elsewhere, even if `value` is not finite there.
Value only_where(Value condition, Value value);

/// Undoes a broadcast from `shape` by summing. A dynamic size may turn out to be 1.
Value sum_to(Value x, const Dims& shape);

/// Undoes a `Gather` along `axis` of a tensor of `shape`, by summing the slices that had one
/// source.
Value sum_gathered(Value slices, Value indices, int64_t axis, const Dims& shape);

/// `x`, with each of `rows` added to the slice along axis 0 that the vector `indices` names.
Value add_rows(Value x, Value indices, Value rows);

}  // namespace kiln
