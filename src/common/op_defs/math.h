#pragma once

#include "common/base/dtype.h"
#include "common/op_defs/attributes.h"

// Arithmetic that has no decomposition of a linear cost.

namespace kiln {

/// Running sums or products along `axis`.
struct Cumulative {
  static constexpr std::string_view kName = "cumulative";
  int64_t axis = 0;
  bool product = false;
  /// Whether each result leaves its own element out.
  bool exclusive = false;
  bool reverse = false;
  void fields(auto& visit) {
    visit("axis", axis), visit("product", product);
    visit("exclusive", exclusive), visit("reverse", reverse);
  }
};

/// [..., N, N] to [...].
struct Determinant {
  static constexpr std::string_view kName = "determinant";
};

/// Of each matrix in [..., N, N]. A singular one gives infinities or NaN.
struct MatrixInverse {
  static constexpr std::string_view kName = "matrix_inverse";
};

/// The same bits as another type of the same width. Any nonzero byte is a true bool.
struct BitCast {
  static constexpr std::string_view kName = "bit_cast";
  DType to = DType::kFloat32;
  void fields(auto& visit) { visit("to", to); }
};

}  // namespace kiln
