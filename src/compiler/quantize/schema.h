#pragma once

#include <cstdint>

#include "kiln/quantize.h"

namespace kiln {

/// An integer `q` stands for `(q - offset) * scale`.
struct QuantGrid {
  float scale = 1;
  int32_t offset = 0;

  bool operator==(const QuantGrid&) const = default;
};

/// int32 keeps to this size, which leaves room to add sums of products to it.
inline constexpr int32_t kLargestBias = 1 << 29;

/// Lays int8, int16 or int32 over a range, once that is widened to include 0, by Glow's formulas.
QuantGrid choose_grid(float min, float max, Schema schema, DType dtype);

/// The least power of two that is at least `scale`.
float power_of_two_above(float scale);

}  // namespace kiln
