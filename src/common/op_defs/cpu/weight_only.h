#pragma once

#include <array>

#include "common/op_defs/fused.h"

namespace kiln {

/// How a [k, n] matrix of compressed weights is packed: in panels of 16 columns, as floats are.
///
/// A panel of halves is its rows. A panel of integers is a run of blocks of `block_rows` rows, of
/// which the last is filled out. A block is 16 float32 scales, 16 zero points, and its rows, and
/// stands for (q - zero point) * scale, all unsigned. Two rows of nibbles share 16 bytes, and the
/// even one has the low halves.
struct WeightOnlyFormat {
  enum class Element : uint8_t { kFloat16 = 0, kBfloat16 = 1, kByte = 2, kNibble = 3 };

  Element element = Element::kFloat16;
  int64_t block_rows = 1;

  bool is_integer() const { return element == Element::kByte || element == Element::kNibble; }
  void fields(auto& visit) { visit("element", element), visit("block_rows", block_rows); }
};

/// `PackedMatMul`, with weights that are widened as they are used.
struct WeightOnlyMatMul {
  static constexpr std::string_view kName = "cpu.narrow_matmul";
  static constexpr std::array kInPlace = {3};
  WeightOnlyFormat format;
  Dims shape;
  EpilogueAttrs epilogue;
  void fields(auto& visit) {
    visit("format", format), visit("shape", shape), visit("finish", epilogue);
  }
};

}  // namespace kiln
