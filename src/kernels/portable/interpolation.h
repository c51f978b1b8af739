#pragma once

#include <cmath>

#include "common/op_defs/resize.h"

namespace kiln::portable {

/// The distance from which on a linear or cubic filter is zero.
inline int filter_radius(Interpolation filter) { return filter == Interpolation::kCubic ? 2 : 1; }

/// The weight of a linear filter, or of Keys's cubic one with the coefficient `a`.
inline double filter_weight(Interpolation filter, double distance, double a) {
  const double d = std::abs(distance);
  if (d >= filter_radius(filter)) return 0;
  if (filter == Interpolation::kLinear) return 1 - d;
  return d <= 1 ? (d - 1) * (((a + 2) * d - 1) * d - 1) : a * (d - 1) * (d - 2) * (d - 2);
}

}  // namespace kiln::portable
