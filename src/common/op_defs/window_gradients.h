#pragma once

#include "common/op_defs/window.h"

// The gradients of window ops that no forward op computes quickly. Images have their channels last.

namespace kiln {

/// (x, gradient of a `Conv` of x): the filter's gradient, as
/// [output channels, window..., input channels / groups].
struct ConvFilterGrad {
  static constexpr std::string_view kName = "conv_filter_grad";
  Window window;
  int64_t groups = 1;
  void fields(auto& visit) { visit("window", window), visit("groups", groups); }
};

/// (x, gradient of a `Pool` of x): the gradient of x. Each element of the second input is added to
/// its window's first maximum, or else, as for a sum, to all its window's cells.
struct PoolGrad {
  static constexpr std::string_view kName = "pool_grad";
  Window window;
  bool ceil_mode = false;
  bool is_max = true;
  void fields(auto& visit) {
    visit("window", window), visit("ceil_mode", ceil_mode), visit("is_max", is_max);
  }
};

}  // namespace kiln
