#pragma once

#include <cstdint>
#include <span>

#include "kernels/cpu/gemm/block_grid.h"
#include "kernels/cpu/gemm/epilogue.h"
#include "kernels/cpu/gemm/microkernel.h"

// How a GEMM of floats or pairs is cut: into blocks for threads, and each block into strips for the
// caches.

namespace kiln::cpu {

struct GemmKernel;

/// Weights this small stay in the cache from one block to the next.
inline constexpr int64_t kResidentWeightElements = 64 * 1024;
/// A GEMM with few enough rows that they stay in the cache while the weights stream by.
struct GemmBlock {
  int64_t rows = 0;
  int64_t columns = 0;
  LeftOperand a;
  const float* packed_b = nullptr;
  float* c = nullptr;
  int64_t c_stride = 0;
  Epilogue epilogue;

  /// The packed matrix of the same depth that this thread is likely to need next, if any.
  const float* prefetch_b = nullptr;

  /// Null for float32's. If it copies rows, `scratch` has `block_scratch_size` elements.
  const GemmKernel* kernel = nullptr;
  float* scratch = nullptr;
};

int64_t block_scratch_size(const GemmKernel& kernel, int64_t rows, int64_t depth);

/// The order of each sum depends only on the block's segments and depth.
void multiply_block(const GemmBlock& block);

/// The same, as if all but these ascending runs of segments were zero. The others are not read.
void multiply_segments(const GemmBlock& block, std::span<const IndexRange> runs);

BlockGrid split_float_gemm(const GemmShape& shape, int64_t num_threads);

/// The weights that a thread is likely to need after this block, or null if it has them already.
const float* upcoming_weights(const BlockGrid& grid, int64_t block, int64_t k,
                              const float* packed_b);

}  // namespace kiln::cpu
