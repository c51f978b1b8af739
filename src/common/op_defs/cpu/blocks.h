#pragma once

#include <array>

#include "common/op_defs/blocks.h"
#include "common/op_defs/fused.h"

namespace kiln {

/// How a [k, n] matrix of 4-bit or 8-bit levels is packed: in panels of 16
/// columns, each a run of blocks of 32 rows. Both are filled out with zeros.
///
/// A block is 16 scales, 16 zero points if it has any, and lines of 64 bytes that are indexed
/// [column][row % 4]. Line i of bytes has the rows from 4i. Line i of nibbles has the rows from 8i
/// in its low halves, and those from 8i + 4 in its high ones.
struct BlockPacking {
  int64_t bits = 4;
  /// If not, each is the middle level.
  bool has_zero_points = false;
  /// Whether the scales are float16, or else float32.
  bool has_half_scales = true;

  void fields(auto& visit) {
    visit("bits", bits), visit("has_zero_points", has_zero_points);
    visit("has_half_scales", has_half_scales);
  }
};

/// `PackedMatMul` for such a matrix, with its input treated as `BlockMatMul` treats it.
struct PackedBlockMatMul {
  static constexpr std::string_view kName = "cpu.block_matmul";
  static constexpr std::array kInPlace = {3};
  BlockPacking packing;
  Dims shape;
  EpilogueAttrs epilogue;
  bool rounds_input = true;
  int64_t input_limit = kByteLimit;
  void fields(auto& visit) {
    visit("packing", packing), visit("shape", shape), visit("finish", epilogue);
    visit("rounds_input", rounds_input), visit("input_limit", input_limit);
  }
};

/// (packed matrix, int64 indices) to those columns of the matrix, as float32 [..., depth]. It lets
/// an embedding share the weights of the output layer.
struct PackedBlockColumns {
  static constexpr std::string_view kName = "cpu.block_columns";
  BlockPacking packing;
  int64_t depth = 0;
  int64_t columns = 0;
  void fields(auto& visit) {
    visit("packing", packing), visit("depth", depth), visit("columns", columns);
  }
};

}  // namespace kiln
