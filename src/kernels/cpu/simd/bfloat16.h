#pragma once

#include <cstdint>

namespace kiln::cpu {

/// Two neighboring bfloat16 in the place of one float, the first in its low half. The instructions
/// multiply a pair by a pair, so code that moves floats to a micro-kernel moves pairs as well.
using Pair = float;

/// A zero fills out the last.
constexpr int64_t pair_count(int64_t elements) { return (elements + 1) / 2; }

/// Rounds each row to `pair_count(columns)` pairs, on the calling thread.
void round_to_pairs(int64_t rows, int64_t columns, const float* from, int64_t from_stride, Pair* to,
                    int64_t to_stride);

/// Pairs each even row of a dense matrix with the next, with the same bits on every processor.
void round_row_pairs(int64_t rows, int64_t columns, const float* from, Pair* to);

/// About how many times as fast as in float32 this processor multiplies large matrices in bfloat16.
float bfloat16_speedup();

}  // namespace kiln::cpu
