#pragma once

#include "common/base/dtype.h"
#include "common/op_defs/attributes.h"

// `Quantize` and `Dequantize` take (x, scale, zero point). The zero point is optional, and has the
// scale's shape and the quantized type.

namespace kiln {

/// Which elements share a scale. A scalar scale serves all, and then these members are unused.
struct Granularity {
  int64_t axis = 0;
  /// With 0, the scale is a vector along `axis`. Otherwise it has x's shape, but for one element
  /// for each block of this many along `axis`, where the last block may be short.
  int64_t block_size = 0;
  void fields(auto& visit) { visit("axis", axis), visit("block_size", block_size); }
};

/// round(x / scale) + zero point, clamped to the range of `to`. Ties go to even, and NaN to the
/// lowest integer. If `to` is a float, the sum is rounded instead. x and the scale have one float
/// type, to which the quotient is rounded first.
struct Quantize {
  static constexpr std::string_view kName = "quantize";
  DType to = DType::kUint8;
  Granularity granularity;
  /// As in `ConvertOptions`.
  bool saturate = true;
  void fields(auto& visit) {
    visit("to", to), visit("granularity", granularity), visit("saturate", saturate);
  }
};

/// (x - zero point) * scale, of the scale's type.
struct Dequantize {
  static constexpr std::string_view kName = "dequantize";
  Granularity granularity;
  void fields(auto& visit) { visit("granularity", granularity); }
};

/// Quantizes each row to the unsigned type `to`, over the row's own range, and dequantizes it.
struct FakeQuantizeRows {
  static constexpr std::string_view kName = "round_rows";
  DType to = DType::kUint8;
  void fields(auto& visit) { visit("to", to); }
};

}  // namespace kiln
