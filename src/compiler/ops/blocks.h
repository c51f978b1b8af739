#pragma once

#include "common/op_defs/blocks.h"
#include "compiler/ir/graph.h"

namespace kiln {

Types infer(const BlockMatMul& op, TypeRules& rules);
Types infer(const BlockRows& op, TypeRules& rules);
Value decompose(const BlockMatMul& op, const Values& inputs);
Value decompose(const BlockRows& op, const Values& inputs);

/// The operands that `BlockFormat` describes.
struct BlockOperands {
  BlockFormat format;
  Value levels;
  Value scales;
  Value zero_points;
};

Value block_matmul(Value x, const BlockOperands& matrix, bool rounds_input,
                   int64_t input_limit = kByteLimit);
Value block_rows(Value indices, const BlockOperands& matrix);

/// Splits the last axis of some bytes into fields of 2, 4 or 8 bits, the lowest first, and keeps
/// the first `count`. They have the unsigned type of that width.
Value unpack_fields(Value bytes, int64_t bits, const Dim& count);

}  // namespace kiln
