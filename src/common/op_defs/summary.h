#pragma once

#include <array>
#include <cstdint>

#include "common/op_defs/attributes.h"

namespace kiln {

/// The range and histogram of some floats. Its bins are a power of two wide and start at 0, so
/// summaries merge exactly: the result does not depend on how the values were batched or ordered.
struct Summary {
  static constexpr int kBinsLog2 = 12;
  /// On each side of 0.
  static constexpr int kBins = 1 << kBinsLog2;
  /// Keeps the inverse of a bin's width within float32.
  static constexpr int kMinExponent = -100;

  /// Of the finite values. `min` is above `max` if there are none.
  float min = 1;
  float max = 0;
  /// Every finite magnitude is below 2 to this power, where the last bins end.
  int64_t exponent = kMinExponent;
  int64_t zeros = 0;
  int64_t non_finite = 0;
  /// The other values, by magnitude: first the positive ones, then the negative.
  std::array<std::array<int64_t, kBins>, 2> counts{};

  bool has_range() const { return min <= max; }
  void merge(const Summary& other);
};

/// A float32 tensor to the bytes of its `Summary`. Profiling adds one to each tensor, so that none
/// has to outlive its readers.
struct Summarize {
  static constexpr std::string_view kName = "summarize";
};

}  // namespace kiln
