#pragma once

#include "compiler/ir/graph.h"
#include "kiln/quantize.h"

namespace kiln {

/// A float32 constant, rounded to float16 or bfloat16. Throws if that cannot hold it.
Value half_constant(Value weights, DType dtype);

/// Stores each matrix that rows are gathered from as `options.tables` says, or else in the
/// half-precision type of `options.weights`. A row of integers becomes
///   cast(gather(integers)) * gather(scales) + gather(offsets)
/// where the scales and the offsets are float32 [rows, 1].
void quantize_tables(Graph& graph, const QuantizeOptions& options);

}  // namespace kiln
