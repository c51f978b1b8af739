#pragma once

#include "kernels/gpu/plan.h"

namespace kiln::gpu {

/// Along the middle axis of x [outer, size, inner].
struct Ranking {
  Address x;
  int64_t outer = 1;
  int64_t size = 0;
  int64_t inner = 1;
  /// As in `TopK`.
  int64_t k = 0;
  bool largest = false;
  /// int64 [outer, k, inner].
  Address indices;
};

/// For x of this type.
Source merge_source(DType dtype);

/// `kernel` is the place of `merge_source` among the plan's sources.
void rank(const Ranking& ranking, Queue& queue, int kernel);

}  // namespace kiln::gpu
