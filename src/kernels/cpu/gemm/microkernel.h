#pragma once

#include <cstdint>

#include "kernels/cpu/gemm/epilogue.h"

namespace kiln::cpu {

/// The usual height of the tile of sums that stays in registers, often called MR. Blocks are cut at
/// its multiples.
inline constexpr int kTileRows = 6;

/// The left operand of a GEMM. Each row is `segments` runs of `depth` contiguous elements.
struct LeftOperand {
  /// A plain matrix, which has one segment.
  const float* data = nullptr;
  int64_t stride = 0;
  /// If set, an indirection buffer: segment `s` of row `r` starts at `indirection[s * stride + r]`
  /// instead.
  const float* const* indirection = nullptr;

  int64_t segments = 1;
  int64_t depth = 0;
  /// Elements to pass over at the start of each segment.
  int64_t skip = 0;

  const float* run(int64_t row, int64_t segment) const {
    return (indirection ? indirection[segment * stride + row] : data + row * stride) + skip;
  }
};

/// One call of a micro-kernel with float32 sums. It computes a strip, which is a GEMM only as wide
/// as the tile. An element's sum runs in the order of `k`, whatever the strip's shape. In bfloat16,
/// each element of `a` and `b` is a `Pair`.
struct MicrokernelArgs {
  int64_t rows = 0;     ///< Positive.
  int64_t columns = 0;  ///< Positive, and at most `GemmKernel::panels` panels.
  LeftOperand a;
  const float* b = nullptr;  ///< The first row to use of the first panel.
  int64_t panel_stride = 0;
  float* c = nullptr;
  int64_t c_stride = 0;
  Epilogue epilogue;  ///< Its `post` is left to the caller.

  /// Like `b`, for the strip that comes next. It is fetched while this one is computed.
  const float* prefetch_b = nullptr;
  /// With `GemmKernel::copy_rows`, room for a copy of the strip's weights.
  float* scratch = nullptr;
};

}  // namespace kiln::cpu
