#pragma once

#include "common/op_defs/attributes.h"

// Ops on a matrix of quantized rows, which stays packed as ONNX Runtime's files have it.

namespace kiln {

/// Each row is cut into blocks, of which the last is filled out. The matrix is three operands:
///   - levels, uint8 [rows, bytes]: unsigned fields of `bits`, the lowest first in each byte;
///   - scales, float [rows, blocks];
///   - zero points, uint8 [rows, blocks]. Without them, each is the middle level.
/// An element is (level - zero point) * scale.
struct BlockFormat {
  int64_t bits = 4;
  int64_t block_size = 32;
  /// The elements in a row.
  int64_t depth = 0;

  int64_t blocks() const { return (depth + block_size - 1) / block_size; }
  int64_t row_bytes() const { return (blocks() * block_size * bits + 7) / 8; }
  int64_t middle() const { return int64_t{1} << (bits - 1); }
  void fields(auto& visit) {
    visit("bits", bits), visit("block_size", block_size), visit("depth", depth);
  }
};

/// So many neighboring activations share a scale, when they are rounded for such a matrix.
inline constexpr int64_t kActivationBlock = 32;
/// The largest levels that they are rounded to. The second leaves room in a byte to add a nibble,
/// which a faster kernel needs.
inline constexpr int64_t kByteLimit = 127, kNibbleLimit = 120;

/// (x [..., depth], levels, scales, zero points) to [..., rows]: x times the matrix's transpose.
struct BlockMatMul {
  static constexpr std::string_view kName = "block_matmul";
  BlockFormat format;
  /// Whether x is first rounded to int8, with each block's largest magnitude at `input_limit`.
  bool rounds_input = false;
  int64_t input_limit = kByteLimit;
  void fields(auto& visit) {
    visit("format", format), visit("rounds_input", rounds_input), visit("input_limit", input_limit);
  }
};

/// (indices, levels, scales, zero points) to those rows of the matrix, in float32.
struct BlockRows {
  static constexpr std::string_view kName = "block_rows";
  BlockFormat format;
  void fields(auto& visit) { visit("format", format); }
};

}  // namespace kiln
