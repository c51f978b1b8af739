#pragma once

#include "common/op_defs/window.h"

// Window ops that have only the layout [batch, channels, spatial...].

namespace kiln {

/// Where `Pool` first finds each maximum: an int64 index into the flattened operand, or -1 for a
/// window that holds only padding.
struct MaxPoolIndices {
  static constexpr std::string_view kName = "max_pool_indices";
  Window window;
  bool ceil_mode = false;
  /// Whether the spatial axes, alone, are flattened in reverse order.
  bool column_major = false;
  void fields(auto& visit) {
    visit("window", window), visit("ceil_mode", ceil_mode), visit("column_major", column_major);
  }
};

/// From [batch, channels, taps, positions...] to [batch, channels, image...]: adds each tap of the
/// window at each position to the pixel that it covers.
struct AddPatches {
  static constexpr std::string_view kName = "add_patches";
  Window window;
  Dims image;
  void fields(auto& visit) { visit("window", window), visit("image", image); }
};

}  // namespace kiln
