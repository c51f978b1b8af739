#pragma once

#include <cstdint>

#include "common/base/workspace.h"
#include "kernels/cpu/simd/axis_view.h"

namespace kiln::cpu {

/// y = (x - mean) / sqrt(variance + epsilon) * gain + bias. In every norm, `y` may be `x`.
struct NormParams {
  float epsilon = 1e-5f;
  const float* gain = nullptr;  ///< One for each element of the last axis, or null.
  const float* bias = nullptr;  ///< Likewise.
};

/// Normalizes each row of a dense matrix.
void layer_norm(const NormParams& params, int64_t rows, int64_t columns, const float* x, float* y,
                Workspace& workspace);

/// As `layer_norm`, with the mean taken to be zero.
void rms_norm(const NormParams& params, int64_t rows, int64_t columns, const float* x, float* y,
              Workspace& workspace);

/// Normalizes [images, pixels, channels] over the pixels, for each image and each run of
/// `group_size` channels.
void group_norm(const NormParams& params, const AxisView& view, int64_t group_size, const float* x,
                float* y, Workspace& workspace);

}  // namespace kiln::cpu
