#pragma once

#include <cstdint>

#include "common/op_defs/blocks.h"

namespace kiln::cpu {

/// Neighboring activations, each of which stands for its level times the scale.
struct RoundedBlock {
  int8_t levels[kActivationBlock];
  float scale;
  /// What the zero point that they were rounded for adds to their product with some weights.
  int32_t negated_sum;
};

struct ActivationRounding {
  /// As in `BlockMatMul`.
  int64_t limit = kByteLimit;
  /// That of all the weights, or 1 if each block has its own.
  int32_t zero_point = 0;
};

/// Rounds `k` floats. Block `i` goes to `blocks[i * stride]`. An infinity or a NaN makes its
/// block's scale NaN.
void round_to_blocks(const float* x, int64_t k, ActivationRounding rounding, RoundedBlock* blocks,
                     int64_t stride);

}  // namespace kiln::cpu
