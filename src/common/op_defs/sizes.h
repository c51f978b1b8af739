#pragma once

#include "common/base/dtype.h"
#include "common/op_defs/attributes.h"

// The bridges between symbolic sizes and tensors.

namespace kiln {

/// A small integer or bool tensor whose elements are sizes. Arithmetic on it folds into new sizes,
/// so chains of Shape, Gather and Concat leave nothing to run.
struct Sizes {
  static constexpr std::string_view kName = "sizes";
  DType dtype = DType::kInt64;
  Ints shape;
  Dims values;
  void fields(auto& visit) {
    visit("dtype", dtype), visit("shape", shape), visit("values", values);
  }
};

/// Binds a symbol to each element of an integer tensor, clamped to within `kMaxSize` of zero.
/// It has no results.
struct ReadSizes {
  static constexpr std::string_view kName = "read_sizes";
  UnbackedSymbols sizes;
  void fields(auto& visit) { visit("sizes", sizes); }
};

/// The int64 vector 0, 1, ..., count - 1.
struct Iota {
  static constexpr std::string_view kName = "iota";
  Dim count;
  void fields(auto& visit) { visit("count", count); }
};

}  // namespace kiln
