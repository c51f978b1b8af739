#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/conv/conv.h"
#include "kernels/cpu/gemm/packing.h"

// The layout of packed 8-bit weights, which packages store. In order:
//   - an `IntegerHeader`;
//   - for each output channel, the int32 sum of its weights less their zero point;
//   - for each output channel, its int32 zero point;
//   - for each panel, a byte for each `kInt16StepsDepth` of its depth: the most int16 steps that
//     are safe there;
//   - for each group, panels of int8, indexed [k / 4][column][k % 4] and filled out with zeros.
//     A depthwise filter has float32 [tap][channel] instead, with the zero points subtracted,
//     and has no steps.
// Unsigned weights and their zero points are lowered by 128.

namespace kiln::cpu {

/// Weights along `k` that lie together.
inline constexpr int64_t kQuad = 4;
/// A panel's depth is a multiple of this, and kernels read as many bytes of a row at a time.
inline constexpr int64_t kDepthGrain = 2 * kQuad;
/// The span of `k` that `kMaxInt16Steps` steps cover.
inline constexpr int64_t kInt16StepsDepth = 4 * kQuad;

struct IntegerHeader {
  int32_t int16_steps = 0;  ///< The fewest of any panel.
  int32_t has_zero_points = 0;
  /// The greatest magnitude that a column's sum of bytes times stored weights can have.
  int64_t largest_sum = 0;
  int32_t unused[12] = {};
};

/// Sizes are in bytes, and so are the offsets `zero_points`, `steps` and `weights`.
struct IntegerLayout {
  explicit IntegerLayout(const ConvFilter& filter);

  static constexpr int64_t kColumnSums = sizeof(IntegerHeader);

  bool is_depthwise;
  int64_t depth;
  int64_t padded_depth;
  /// The length of an array with an element for each channel. A panel may be read from any of them.
  int64_t padded_channels;
  int64_t group_panels;
  int64_t panel_size;
  int64_t panel_steps;
  int64_t zero_points;
  int64_t steps;
  int64_t weights;
  int64_t size;
};

template <class T>
const T* packed_part(const std::byte* packed, int64_t offset) {
  return reinterpret_cast<const T*>(packed + offset);
}

/// A k x n matrix is packed, and multiplied, as a 1x1 filter.
inline ConvFilter matrix_filter(int64_t k, int64_t n) {
  return {.input_channels = k, .output_channels = n};
}

}  // namespace kiln::cpu
