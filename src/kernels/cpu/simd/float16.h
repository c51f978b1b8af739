#pragma once

#include <cstdint>

#include "common/base/workspace.h"
#include "kiln/dtype.h"

namespace kiln::cpu {

/// Exact. A NaN stays a NaN.
void float16_to_float32(const uint16_t* x, float* y, int64_t count, Workspace& workspace);

/// The same from float16 or bfloat16, on the calling thread.
void widen_halves(DType dtype, const uint16_t* x, float* y, int64_t count);

/// Rounds to the nearest, with ties to even, and overflows to infinity. A NaN stays a NaN.
void float32_to_float16(const float* x, uint16_t* y, int64_t count, Workspace& workspace);

/// The same, on the calling thread.
void narrow_to_float16(const float* x, uint16_t* y, int64_t count);

}  // namespace kiln::cpu
