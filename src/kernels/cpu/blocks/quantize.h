#pragma once

#include <cstdint>

#include "common/base/thread_pool.h"
#include "common/op_defs/blocks.h"
#include "kernels/cpu/gemm/packing.h"

namespace kiln::cpu {

/// A finite float matrix [depth, columns], each of whose columns is to become a row of blocks.
struct BlockRounding {
  BlockFormat format;
  int64_t columns = 0;
  const float* weights = nullptr;
  MatrixStrides strides;
  /// For each of the weights' rows, how much its squared error counts. All are positive.
  const float* importance = nullptr;

  /// The results, as `BlockFormat` describes them. There are no zero points. A scale may be
  /// negative, which gives the extra level to the side that needs it.
  uint8_t* levels = nullptr;
  float* scales = nullptr;
};

/// Searches for the scale of each block that makes the weighted error least. Every processor gives
/// the same result. The scales are float16 numbers, unless the weights are too large or too small.
void quantize_blocks(const BlockRounding& job, ThreadPool& pool);

}  // namespace kiln::cpu
