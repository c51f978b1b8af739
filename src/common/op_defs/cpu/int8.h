#pragma once

#include "common/base/dtype.h"
#include "common/op_defs/cpu/float.h"

// The cpu backend's ops on 8-bit tensors. Activations are uint8.

namespace kiln {

/// A byte `q` stands for `(q - zero_point) * scale`.
struct QuantParams {
  float scale = 1;
  int64_t zero_point = 0;
  void fields(auto& visit) { visit("scale", scale), visit("zero_point", zero_point); }
};

/// (weights [K, N], zero points) to a vector of bytes. The zero points are optional, and are one
/// for all columns or one for each.
struct PackIntegerMatrix {
  static constexpr std::string_view kName = "cpu.pack_integer_matrix";
};

/// The same for a filter in `Conv`'s layout. The format's algorithm is unused.
struct PackIntegerFilter {
  static constexpr std::string_view kName = "cpu.pack_integer_filter";
  FilterFormat format;
  void fields(auto& visit) { visit("format", format); }
};

/// What integer matmuls and convolutions share. With int32 as `to` the result is
///   sums = integer bias + the exact sums of (x - zero point) * weights,
/// with float32 it is
///   epilogue(sums * scale * weight scales + bias + residual),
/// and with uint8 that is quantized, and perhaps looked up in a table.
struct IntegerLayer {
  /// All but the first two are optional.
  enum Input : uint8_t {
    kX = 0,
    kPacked = 1,
    kBias = 2,
    kResidual = 3,  ///< float32 or uint8.
    kIntegerBias = 4,
    kWeightScales = 5,  ///< One for all channels, or one for each.
    kScale = 6,         ///< Of x: a scalar or, in a matmul, a vector with one for each row.
    kZeroPoint = 7,     ///< Likewise.
    kTable = 8,
    kInputCount = 9,
  };
  static constexpr std::array kInPlace = {int{kResidual}};

  Dims shape;
  DType to = DType::kInt32;
  EpilogueAttrs epilogue;
  QuantParams residual_unit;
  QuantParams output_unit;

  void fields(auto& visit) {
    visit("shape", shape), visit("to", to), visit("finish", epilogue);
    visit("residual_unit", residual_unit), visit("output_unit", output_unit);
  }
};

struct PackedIntegerMatMul : IntegerLayer {
  static constexpr std::string_view kName = "cpu.integer_matmul";
};

/// Images are laid out as for `PackedConv`.
struct PackedIntegerConv : IntegerLayer {
  static constexpr std::string_view kName = "cpu.integer_conv";
  FilterFormat format;
  Dims padding;
  /// Whether `x` is float32 with its channels first, and is quantized on the way.
  bool planar_input = false;

  void fields(auto& visit) {
    IntegerLayer::fields(visit);
    visit("format", format), visit("padding", padding), visit("planar_input", planar_input);
  }
};

/// The first half of `FakeQuantizeRows`: gives the bytes, and vectors of the scales and the zero
/// points.
struct QuantizeRows {
  static constexpr std::string_view kName = "cpu.quantize_rows";
};

/// (a, b), of one shape: clamp(a + b, low, high) in real units.
struct QuantizedAdd {
  static constexpr std::string_view kName = "cpu.add_bytes";
  static constexpr std::array kInPlace = {0, 1};
  QuantParams a_unit;
  QuantParams b_unit;
  QuantParams output_unit;
  float low = EpilogueAttrs().low;
  float high = EpilogueAttrs().high;

  void fields(auto& visit) {
    visit("a_unit", a_unit), visit("b_unit", b_unit), visit("output_unit", output_unit);
    visit("low", low), visit("high", high);
  }
};

/// (x, table): the entry, of 256, that each element's bits number. Either may be int8.
struct QuantizedLut {
  static constexpr std::string_view kName = "cpu.look_up_bytes";
  static constexpr std::array kInPlace = {0};
};

/// The real mean over all axes but the first and the last, which stay at size 1.
struct QuantizedMean {
  static constexpr std::string_view kName = "cpu.average_bytes";
  QuantParams unit;
  void fields(auto& visit) { visit("unit", unit); }
};

}  // namespace kiln
