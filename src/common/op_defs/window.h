#pragma once

#include "common/op_defs/attributes.h"

// Ops that slide a window over [batch, channels, spatial...], or over [batch, spatial..., channels]
// if `channels_last` is set.

namespace kiln {

/// Each member has one entry for each spatial axis.
struct Window {
  Ints size;
  Ints strides;
  Ints dilations;
  Dims pads_before;
  Dims pads_after;

  int rank() const { return static_cast<int>(size.size()); }
  void fields(auto& visit) {
    visit("size", size), visit("strides", strides), visit("dilations", dilations);
    visit("pads_before", pads_before), visit("pads_after", pads_after);
  }
};

/// (x, filter), with zero padding and no bias. In either layout the filter is
/// [output channels, input channels / groups, window...].
struct Conv {
  static constexpr std::string_view kName = "conv";
  Window window;
  int64_t groups = 1;
  bool channels_last = false;
  void fields(auto& visit) {
    visit("window", window), visit("groups", groups), visit("channels_last", channels_last);
  }
};

/// Padding never wins a maximum. Cells beyond the padding, which `ceil_mode` can reach, never
/// count.
struct Pool {
  static constexpr std::string_view kName = "pool";
  enum class Fn : uint8_t { kMax = 0, kAverage = 1, kAverageWithPadding = 2, kSum = 3 };
  Fn fn = Fn::kMax;
  Window window;
  /// Keeps a last, partial window, unless it would start in the padding.
  bool ceil_mode = false;
  bool channels_last = false;
  void fields(auto& visit) {
    visit("fn", fn), visit("window", window), visit("ceil_mode", ceil_mode);
    visit("channels_last", channels_last);
  }
};

}  // namespace kiln
