#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/interface/kernel.h"

// What the kernels of `NonMaxSuppression` share.

namespace kiln::portable {

struct BoxExtent {
  float low;
  float high;

  float overlap(const BoxExtent& other) const {
    return std::max(std::min(high, other.high) - std::max(low, other.low), 0.0F);
  }
};

struct Box {
  BoxExtent first;
  BoxExtent second;
  float area;
};

inline Box read_box(const float* numbers, bool centered) {
  const auto interval = [&](float a, float b) {
    return centered ? BoxExtent{a - b / 2, a + b / 2} : BoxExtent{std::min(a, b), std::max(a, b)};
  };
  const BoxExtent first = interval(numbers[0], numbers[2]);
  const BoxExtent second = interval(numbers[1], numbers[3]);
  return {first, second, (first.high - first.low) * (second.high - second.low)};
}

/// The op's operands, checked.
struct Suppression {
  explicit Suppression(KernelCall& call);

  bool admits(float score) const {
    return score_threshold ? score > *score_threshold : score == score;
  }

  const float* boxes;
  const float* scores;
  int64_t classes;
  int64_t box_count;
  int64_t limit;
  /// Of scores, one for each image and class. None if no box can be taken.
  int64_t rows;
  float max_overlap;
  const float* score_threshold;
};

}  // namespace kiln::portable
