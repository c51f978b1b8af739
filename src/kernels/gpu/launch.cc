#include "kernels/gpu/launch.h"

#include <algorithm>

namespace kiln::gpu {
namespace {

void check_rank(size_t rank) {
  if (rank > kMaxGpuRank) fail("GPU kernels take at most {} axes, not {}", kMaxGpuRank, rank);
}

}  // namespace

int32_t to_int32(int64_t value) {
  if (value > kMaxElements || value < -kMaxElements) {
    fail("GPU kernels count up to {}, but a size is {}; use smaller inputs, or the cpu backend",
         kMaxElements, value);
  }
  return static_cast<int32_t>(value);
}

Axes innermost_first(IntsView values, int32_t rest) {
  check_rank(values.size());
  Axes axes;
  std::ranges::fill(axes.at, rest);
  std::transform(values.rbegin(), values.rend(), axes.at, to_int32);
  return axes;
}

Walk::Walk(IntsView sizes, std::span<const Extents> steps) : shape(innermost_first({}, 1)) {
  KILN_ASSERT(steps.size() <= kMaxTensors);
  size_t rank = 0;
  for (size_t axis = sizes.size(); axis-- > 0;) {
    if (sizes[axis] == 1) continue;
    bool merges = rank > 0;
    for (size_t i = 0; merges && i < steps.size(); ++i) {
      merges = steps[i][axis] == int64_t{strides[i].at[rank - 1]} * shape.at[rank - 1];
    }
    if (!merges) {
      check_rank(++rank);
      for (size_t i = 0; i < steps.size(); ++i) strides[i].at[rank - 1] = to_int32(steps[i][axis]);
    }
    shape.at[rank - 1] = to_int32(shape.at[rank - 1] * sizes[axis]);
  }
}

}  // namespace kiln::gpu
