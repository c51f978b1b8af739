#pragma once

#include "common/op_defs/attributes.h"
#include "kiln/dtype.h"

namespace kiln {

/// The shapes of an op's results, where the op learns some of the sizes only from the tensors that
/// it hands on: a branch's results, say, or an item of a sequence.
struct DataDependentShapes {
  static constexpr int64_t kKnown = -1;

  struct Shape {
    DType dtype = DType::kFloat32;
    bool ranked = true;
    /// As in `Type`, but 0 where a symbol stands.
    Dims sizes;
    /// For each axis, an index into `new_sizes`, or `kKnown`. Axes may share a symbol.
    Ints symbols;
    void fields(auto& visit) {
      visit("dtype", dtype), visit("ranked", ranked), visit("sizes", sizes);
      visit("symbols", symbols);
    }
  };

  std::vector<Shape> results;
  UnbackedSymbols new_sizes;
  void fields(auto& visit) { visit("results", results), visit("new_sizes", new_sizes); }
};

}  // namespace kiln
