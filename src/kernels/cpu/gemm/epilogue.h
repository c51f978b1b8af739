#pragma once

#include <cstdint>
#include <limits>

namespace kiln {
struct ElementwiseProgram;
}

namespace kiln::cpu {

/// What a GEMM or a convolution does to its sums while they are still at hand:
///
///     y[m][n] = post(clamp(sum[m][n] + bias[n] + residual[m][n], lo, hi))
///
/// For a convolution, `m` counts the output pixels of the whole batch and `n` is the channel.
struct Epilogue {
  static constexpr float kUnbounded = std::numeric_limits<float>::infinity();

  /// Optional. Not padded.
  const float* bias = nullptr;
  /// Optional. May be the output itself, with the same stride, but may not overlap it otherwise.
  const float* residual = nullptr;
  int64_t residual_stride = 0;
  /// NaN passes through. If `lo` is above `hi`, the result is `hi`.
  float lo = -kUnbounded;
  float hi = kUnbounded;
  /// Optional. Has one input.
  const ElementwiseProgram* post = nullptr;

  bool clamps() const { return lo != -kUnbounded || hi != kUnbounded; }

  /// The same, for the part of the output that starts at `row` and `column`.
  Epilogue at(int64_t row, int64_t column) const {
    Epilogue part = *this;
    if (bias) part.bias += column;
    if (residual) part.residual += row * residual_stride + column;
    return part;
  }
};

/// For a micro-kernel that leaves bare sums in memory. `post` is left to the caller.
void finish_sums(int64_t rows, int64_t columns, const float* sums, int64_t sums_stride,
                 const Epilogue& epilogue, float* c, int64_t c_stride);

}  // namespace kiln::cpu
