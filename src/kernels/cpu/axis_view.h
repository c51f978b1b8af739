#pragma once

#include <cstdint>

namespace kiln::cpu {

/// A dense tensor seen as [outer, length, inner], for kernels that work along the middle axis.
struct AxisView {
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
};

}  // namespace kiln::cpu
