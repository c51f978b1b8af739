#pragma once

#include <cstdint>
#include <limits>

namespace kiln {
struct ElementwiseProgram;
}

namespace kiln::cpu {

/// A byte `q` stands for `(q - zero_point) * scale`.
struct ActivationScale {
  float scale = 1;
  int32_t zero_point = 0;  ///< From 0 to 255.
};

/// What an integer GEMM or convolution makes of its sums, and where it puts them:
///
///     sum[m][n] = integer_bias[n] + the sum over k of (a[m][k] - a's zero) * (b[k][n] - b's zero)
///     y[m][n] = post(clamp(sum[m][n] * a's scale * weight_scales[n] + bias[n] + residual[m][n]))
///
/// For a convolution, `m` counts the output pixels of the whole batch and `n` is the channel.
/// Sums are exact, modulo 2^32. The rest is float32 without fused multiply-adds, so results have
/// the same bits on every processor, except where `post` itself differs.
struct IntegerEpilogue {
  static constexpr float kUnbounded = std::numeric_limits<float>::infinity();

  /// Exactly one is set. `sums` takes `sum`, and ignores all below but `integer_bias`.
  int32_t* sums = nullptr;
  float* floats = nullptr;
  uint8_t* bytes = nullptr;
  int64_t output_stride = 0;

  /// Optional, and quicker than `bias`.
  const int32_t* integer_bias = nullptr;
  /// None, which means 1; one for all; or one for each column.
  const float* weight_scales = nullptr;
  int64_t weight_scale_count = 0;
  /// Optional.
  const float* bias = nullptr;

  /// At most one is set. It may be the output itself, with the same type and stride, but may not
  /// overlap it otherwise.
  const float* float_residual = nullptr;
  const uint8_t* byte_residual = nullptr;
  int64_t residual_stride = 0;
  ActivationScale residual_scale;

  /// In real units, with `lo <= hi`. NaN passes through.
  float lo = -kUnbounded;
  float hi = kUnbounded;
  /// Optional. Has one input.
  const ElementwiseProgram* post = nullptr;

  /// For `bytes`: `y / scale` is rounded half to even, moved by the zero point, and saturated. NaN
  /// gives the lowest result. The scale is positive, and is folded into the others unless there is
  /// a `post`.
  ActivationScale output_scale;
  /// Optional, for `bytes`: 256 entries, and `table[q]` is written in place of `q`.
  const uint8_t* table = nullptr;
};

}  // namespace kiln::cpu
