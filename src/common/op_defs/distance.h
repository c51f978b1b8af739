#pragma once

#include "common/op_defs/attributes.h"

namespace kiln {

/// The distance between two rows a and b.
enum class Metric : uint8_t {
  kL1 = 0,         ///< sum |a - b|
  kL2 = 1,         ///< sqrt(sum (a - b)^2)
  kSquaredL2 = 2,  ///< sum (a - b)^2
};

/// (a [M, K], b [N, K]) to [M, N]: the distance from each row of a to each row of b. All are of one
/// float type, and those narrower than float32 are summed in float32.
struct Distance {
  static constexpr std::string_view kName = "distance";
  Metric metric = Metric::kL1;
  void fields(auto& visit) { visit("metric", metric); }
};

/// (g [M, N], a [M, K], b [N, K], d [M, N]) to (da [M, K], db [N, K]): the gradients of a
/// `Distance` whose result d has the gradient g. Only `kL2` has the input d.
///
/// The pair (i, j) adds a term to da[i] and subtracts it from db[j]:
///   kL1         g[i, j] * sign(a[i] - b[j]), which is 0 where the two are equal
///   kL2         g[i, j] * (a[i] - b[j]) / d[i, j], or nothing if d[i, j] is 0
///   kSquaredL2  g[i, j] * (a[i] - b[j]) * 2
struct DistanceGrad {
  static constexpr std::string_view kName = "distance_grad";
  Metric metric = Metric::kL1;
  void fields(auto& visit) { visit("metric", metric); }
};

}  // namespace kiln
