#pragma once

#include <cstdint>

#include "kernels/cpu/blocks/packing.h"
#include "kernels/cpu/gemm/epilogue.h"

namespace kiln::cpu {

/// The most rows of one call, whose sums stay in the L1 cache.
inline constexpr int64_t kBlockTileRows = 64;

/// Neighboring activations, each of which stands for its level times the scale.
struct RoundedBlock {
  int8_t levels[kActivationBlock];
  float scale;
  /// What the zero point that they were rounded for adds to their product with some weights.
  int32_t negated_sum;
};

/// Rounds `k` floats. Block `i` goes to `blocks[i * stride]`. `zero_point` is that of all the
/// weights, or 1 if each block has its own.
void round_to_blocks(const float* x, int64_t k, int32_t zero_point, RoundedBlock* blocks,
                     int64_t stride);

/// One call of a micro-kernel: a tile of rows times whole panels, through all of the epilogue but
/// its `post`.
struct BlockMicrokernelArgs {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t k = 0;
  /// Indexed [block][row].
  const RoundedBlock* a = nullptr;
  BlockPacking packing;
  const uint8_t* b = nullptr;
  float* c = nullptr;
  int64_t c_stride = 0;
  Epilogue epilogue;
};

}  // namespace kiln::cpu
