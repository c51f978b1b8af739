#pragma once

#include <optional>

#include "compiler/ops/quantize.h"

// Weights that are stored narrower than they are used: a `Dequantize` of constants, or a cast of a
// half-precision constant to float32. Folding leaves them so, for the backend to take as they are.

namespace kiln {

bool is_stored_weight(Value x);

/// Whether `x` is a stored weight that a layer reads, directly or once `absorb_into_weight` is
/// done.
bool should_stay_stored(Value x);

/// The same result with the widening last, if the node transposes, scales or gathers from a stored
/// weight. Otherwise null.
Value absorb_into_weight(const Node& node);

/// As `concat`, but matrices that are stored alike stay so. They are joined along their columns.
Value join_columns(const Values& matrices);

/// The parts of a stored weight of integers that has one scale, or one for each slice along `axis`.
std::optional<Quantized> match_channelwise(Value weights, int64_t axis);

}  // namespace kiln
