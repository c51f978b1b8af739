#pragma once

#include <cstdint>

#include "common/op_defs/cpu/weight_only.h"
#include "kernels/cpu/gemm/packing.h"

// The layout that `WeightOnlyFormat` describes.

namespace kiln::cpu {

/// Where a block's zero points and its rows begin.
inline constexpr int64_t kBlockZeroPointsAt = kPanelWidth * sizeof(float);
inline constexpr int64_t kBlockRowsAt = kBlockZeroPointsAt + kPanelWidth;

int64_t block_bytes(const WeightOnlyFormat& format);
int64_t panel_bytes(const WeightOnlyFormat& format, int64_t k);

/// Row-major weights. For integers, the scales and the zero points are [blocks, n].
struct WeightOnlyMatrix {
  int64_t k = 0;
  int64_t n = 0;
  /// Halves, or one unsigned integer in each byte.
  const void* elements = nullptr;
  const float* scales = nullptr;
  const uint8_t* zero_points = nullptr;
};

int64_t packed_weight_only_bytes(const WeightOnlyFormat& format, int64_t k, int64_t n);
void pack_weight_only(const WeightOnlyFormat& format, const WeightOnlyMatrix& matrix,
                      uint8_t* packed);

}  // namespace kiln::cpu
