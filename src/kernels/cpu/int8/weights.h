#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/conv/conv.h"
#include "kernels/cpu/gemm/packing.h"

// Packed 8-bit weights, and the rule that decides how fast they run.
//
// Without VNNI, x86 multiplies bytes into 16-bit sums of pairs. Each is an int16 step. Adding
// several before widening them saves instructions, and is exact if the weights that meet in one sum
// are small enough together. On Skylake-SP, 1, 2 or 4 int16 steps peak at 43, 51 or 57
// multiply-adds a cycle, weights that allow none at 28, and float32 at 32. Packing records the most
// steps that are safe for each 16 x 16 block of weights.

namespace kiln::cpu {

inline constexpr int kMaxInt16Steps = 4;

/// Some number of steps is safe if in each group the positive weights sum to at most this, and the
/// negative ones to at least its negative: 255 * 128 fits in 16 bits.
inline constexpr int kInt16SumLimit = 128;

/// The group of a column's weight number `k`, for 1, 2 or 4 steps. A convolution's weights count
/// in the order [y][x][input channel]. Depthwise convolutions have no such rule.
constexpr int64_t int16_sum_index(int64_t k, int int16_steps) {
  return k / (4 * int16_steps) * 2 + k % 4 / 2;
}

/// Weights before packing.
struct IntegerWeights {
  const void* data = nullptr;
  bool is_unsigned = false;
  /// None, one for all, or one for each column or output channel. Of the same type as `data`.
  const void* zero_points = nullptr;
  int64_t zero_point_count = 0;
};

// Packed weights carry their column sums, their zero points and their safe steps. Sizes are in
// bytes, and multiples of 64. Packing writes every byte, the same on every processor. `packed` must
// be aligned to 4 bytes, and is fastest at `kAlignment`.

int64_t packed_integer_matrix_size(int64_t k, int64_t n);
void pack_integer_matrix(int64_t k, int64_t n, const IntegerWeights& weights, MatrixStrides strides,
                         std::byte* packed);

/// Chooses the depthwise format by itself, from the filter's shape.
int64_t packed_integer_filter_size(const ConvFilter& filter);
void pack_integer_filter(const ConvFilter& filter, const IntegerWeights& weights,
                         FilterStrides strides, std::byte* packed);

}  // namespace kiln::cpu
