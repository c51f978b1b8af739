#pragma once

#include <array>

#include "common/op_defs/attributes.h"

namespace kiln {

/// (values, x), float32 of one shape: the values where x > `threshold`, or where x <= `threshold`
/// if not `above`, and otherwise 0. The cpu backend makes it of the gradient of a ReLU or a clamp.
struct ThresholdBackward {
  static constexpr std::string_view kName = "cpu.gate";
  static constexpr std::array kInPlace = {0, 1};
  float threshold = 0;
  bool above = true;
  void fields(auto& visit) { visit("threshold", threshold), visit("above", above); }
};

}  // namespace kiln
