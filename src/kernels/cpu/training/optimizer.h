#pragma once

#include <cstdint>

#include "common/op_defs/training.h"

// Loops for training, which stay on the calling thread.

namespace kiln::cpu {

/// See `StepFactors`. Moments that have decayed to subnormal numbers become zero.
void update_weights(const StepFactors& factors, const WeightSpan& span);

/// Leaves a row of zeros as it is.
void scale_to_unit(float* row, int64_t length);

/// y = `values` where x > threshold, or where x <= threshold if not `above`; and otherwise 0.
/// `y` may be either input.
void gate(const float* values, const float* x, float threshold, bool above, float* y,
          int64_t count);

}  // namespace kiln::cpu
