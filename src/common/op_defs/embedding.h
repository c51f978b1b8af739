#pragma once

#include "common/op_defs/attributes.h"

namespace kiln {

/// (table, indices, weights, starts, ends) to float32 [bags, width]: for each bag, the sum of the
/// table's rows at its indices, each times its weight. This is Caffe2's SparseLengthsSum.
///
/// Without `starts` and `ends`, the indices are [bags, length]. With them the indices are a vector,
/// and bag i is `indices[starts[i]:ends[i]]` by the rules of ONNX's Slice. The weights are
/// optional, and have the indices' shape. A negative index counts from the end.
struct EmbeddingBag {
  static constexpr std::string_view kName = "embedding_bag";

  enum class Rows : uint8_t {
    kFloats = 0,  ///< float32, float16 or bfloat16.
    /// uint8. Each row is its integers q, a float32 scale and a float32 offset: q * scale + offset.
    kBytes = 1,
    /// The same with two integers in a byte, of which the even column's is the low one.
    kNibbles = 2,
  };
  static constexpr int64_t kTrailerBytes = 8;

  Rows rows = Rows::kFloats;
  int64_t width = 0;
  /// Whether each sum is divided by the length of its bag.
  bool averages = false;
  /// The table may be a run of the rows of one that has `total_rows`. The others then count as
  /// zeros.
  int64_t first_row = 0;
  Dim total_rows;

  /// The table's second size.
  int64_t stored_width() const {
    if (rows == Rows::kFloats) return width;
    return (rows == Rows::kBytes ? width : (width + 1) / 2) + kTrailerBytes;
  }

  void fields(auto& visit) {
    visit("rows", rows), visit("width", width), visit("averages", averages);
    visit("first_row", first_row), visit("total_rows", total_rows);
  }
};

}  // namespace kiln
