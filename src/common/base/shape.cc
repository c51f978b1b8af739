#include "common/base/shape.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace kiln {

int64_t checked_element_count(IntsView shape) {
  if (shape.size() > kMaxRank) fail("rank {} is above the limit of {}", shape.size(), kMaxRank);
  int64_t count = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    if (size < 0) fail("the shape {} has a negative size", shape_text(shape));
    empty |= size == 0;
    if (__builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count) || count > kMaxSize) {
      fail("the shape {} is too large: the limit is 2^48 elements", shape_text(shape));
    }
  }
  return empty ? 0 : count;
}

Extents row_major_strides(IntsView shape) {
  Extents strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

Extents broadcast_strides(IntsView shape, size_t rank) {
  const Extents own = row_major_strides(shape);
  Extents strides(rank - shape.size(), 0);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    strides.push_back(shape[axis] == 1 ? 0 : own[axis]);
  }
  return strides;
}

std::string shape_text(IntsView shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

int64_t normalize_axis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) fail("axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Ints axis_range(int64_t begin, int64_t end) {
  Ints axes;
  for (int64_t axis = begin; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

Ints inverse_permutation(IntsView permutation) {
  Ints inverse(permutation.size());
  for (int64_t i = 0; i < std::ssize(permutation); ++i) inverse[permutation[i]] = i;
  return inverse;
}

}  // namespace kiln
