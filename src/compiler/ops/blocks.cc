#include "compiler/ops/blocks.h"

#include "common/base/convert.h"
#include "compiler/ir/type_rules.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/linear.h"
#include "compiler/ops/quantize.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/shape.h"

namespace kiln {
namespace {

DType field_type(int64_t bits) {
  if (bits != 2 && bits != 4 && bits != 8) fail("bits must be 2, 4 or 8, but is {}", bits);
  return bits == 2 ? DType::kUint2 : bits == 4 ? DType::kUint4 : DType::kUint8;
}

/// Returns the number of rows.
Dim check_block_operands(const BlockFormat& format, TypeRules& rules) {
  field_type(format.bits);
  rules.require_dtype(1, DType::kUint8);
  rules.require_rank(1, 2);
  rules.require_float(2);
  if (rules.has_input(3)) rules.require_dtype(3, DType::kUint8);
  const Dims levels = rules.input(1).shape;
  rules.require_equal(levels[1], format.row_bytes(), "the bytes in a row and those that it needs");
  for (int i = 2; i < (rules.has_input(3) ? 4 : 3); ++i) {
    rules.require_rank(i, 2);
    rules.require_equal(rules.input(i).shape[0], levels[0], "the numbers of rows");
    rules.require_equal(rules.input(i).shape[1], format.blocks(), "the numbers of blocks");
  }
  return levels[0];
}

/// The operands may have any leading axes.
Value dequantized_rows(const BlockFormat& format, Value levels, Value scales, Value zero_points) {
  const DType dtype = field_type(format.bits);
  return dequantize({{-1, format.block_size}}, unpack_fields(levels, format.bits, format.depth),
                    widened(scales),
                    zero_points ? cast(zero_points, dtype)
                                : filled(levels.graph(), scales.shape(), format.middle(), dtype));
}

Value rounded_in_blocks(Value x, double limit) {
  const Dims& shape = x.shape();
  const Value rows = flatten(with_rank(x, x.rank() + 1), 0, x.rank());
  const Dim blocks = ceil_div(shape.back(), Dim(kActivationBlock));
  const Value whole = pad(rows, {0, 0}, {0, blocks * kActivationBlock - shape.back()});
  const Value cut = reshape(whole, {rows.dim(0), blocks, kActivationBlock});
  const Value scale = reduce(Reduce::Fn::kMax, unary(UnaryFn::kAbs, cut), {2}) / limit;
  const Value divisor = select(less(scalar_like(x, 0), scale), scale, scalar_like(x, 1));
  const Value rounded = unary(UnaryFn::kRound, clamp(cut / divisor, -limit, limit)) * scale;
  return reshape(slice(flatten(rounded, 1, 3), 1, 0, shape.back()), shape);
}

}  // namespace

Types infer(const BlockMatMul& op, TypeRules& rules) {
  rules.require_float(0);
  rules.require_min_rank(0, 1);
  Type result = rules.input(0);
  rules.require_equal(result.shape.back(), op.format.depth, "the inner sizes");
  result.shape.back() = check_block_operands(op.format, rules);
  return {result};
}

Types infer(const BlockRows& op, TypeRules& rules) {
  rules.require_integer(0);
  check_block_operands(op.format, rules);
  Dims shape = rules.input(0).shape;
  shape.emplace_back(op.format.depth);
  return {{DType::kFloat32, shape}};
}

Value decompose(const BlockMatMul& op, const Values& inputs) {
  const Value x = widened(inputs[0]);
  const Value weights =
      cast(dequantized_rows(op.format, inputs[1], inputs[2], inputs[3]), x.dtype());
  return cast(matmul(op.rounds_input ? rounded_in_blocks(x, op.input_limit) : x,
                     transpose(weights, {1, 0})),
              inputs[0].dtype());
}

Value decompose(const BlockRows& op, const Values& inputs) {
  const auto rows_of = [&](Value x) { return x ? gather(x, inputs[0], 0) : x; };
  return cast(
      dequantized_rows(op.format, rows_of(inputs[1]), rows_of(inputs[2]), rows_of(inputs[3])),
      DType::kFloat32);
}

Value block_matmul(Value x, const BlockOperands& matrix, bool rounds_input, int64_t input_limit) {
  return x.graph().add(BlockMatMul{matrix.format, rounds_input, input_limit},
                       {x, matrix.levels, matrix.scales, matrix.zero_points});
}

Value block_rows(Value indices, const BlockOperands& matrix) {
  return indices.graph().add(BlockRows{matrix.format},
                             {indices, matrix.levels, matrix.scales, matrix.zero_points});
}

Value unpack_fields(Value bytes, int64_t bits, const Dim& count) {
  if (bytes.dtype() != DType::kUint8)
    fail("packed weights must be uint8, but are {}", bytes.type().text());
  const DType dtype = field_type(bits);
  Value fields = bytes;
  if (bits < 8) {
    Ints table;
    for (int byte = 0; byte < 256; ++byte) {
      for (int64_t shift = 0; shift < 8; shift += bits)
        table.push_back((byte >> shift) % (1 << bits));
    }
    const Tensor fields_of_byte = to_tensor(table, dtype).reshaped({256, 8 / bits});
    fields = gather(bytes.graph().add_constant(fields_of_byte), cast(bytes, DType::kInt32), 0);
    fields = flatten(fields, bytes.rank() - 1, bytes.rank() + 1);
  }
  bytes.graph().require(Relation::kAtMost, count, fields.dim(-1),
                        "the numbers of fields needed and packed in a row");
  return slice(fields, -1, 0, count);
}

}  // namespace kiln
