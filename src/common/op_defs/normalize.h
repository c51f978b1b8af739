#pragma once

#include "common/op_defs/attributes.h"

namespace kiln {

struct Softmax {
  static constexpr std::string_view kName = "softmax";
  int64_t axis = 0;
  bool log = false;
  void fields(auto& visit) { visit("axis", axis), visit("log", log); }
};

/// (x, gain, bias): normalizes the last axis. The gain and bias are optional vectors along it.
struct LayerNorm {
  static constexpr std::string_view kName = "layer_norm";
  static constexpr std::array kInPlace = {0};
  float epsilon = 1e-5F;
  /// Without this, it divides by the root mean square and subtracts nothing.
  bool center = true;
  void fields(auto& visit) { visit("epsilon", epsilon), visit("center", center); }
};

/// (x, gain, bias): normalizes each channel of each sample over the spatial axes. The gain and bias
/// are vectors along the channels.
struct InstanceNorm {
  static constexpr std::string_view kName = "instance_norm";
  float epsilon = 1e-5F;
  bool channels_last = false;
  void fields(auto& visit) { visit("epsilon", epsilon), visit("channels_last", channels_last); }
};

}  // namespace kiln
