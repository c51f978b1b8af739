#include "compiler/frontend/onnx/operators/microsoft_blocks.h"

#include "common/base/convert.h"
#include "compiler/frontend/expect.h"
#include "compiler/frontend/onnx/arguments.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/linear.h"
#include "compiler/ops/quantize.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/sizes.h"

// ONNX Runtime's operators on weights that are quantized in blocks.

namespace kiln::frontend::onnx {
namespace {

int64_t read_bits(const NodeContext& node) {
  const int64_t bits = node.get_int("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) fail("bits must be 2, 4 or 8, but is {}", bits);
  return bits;
}

Value in_rows(Value x, int64_t rows) {
  return reshape(x, {rows, floor_div(x.type().size(), Dim(rows))});
}

/// Float weights [rows, depth], where column k belongs to block `groups[k]`.
Value dequantized_by_group(const BlockOperands& matrix, Value groups) {
  const auto floats = [](Value x) { return cast(x, DType::kFloat32); };
  const auto spread = [&](Value by_block) { return gather(floats(by_block), groups, 1); };
  const Value levels =
      floats(unpack_fields(matrix.levels, matrix.format.bits, matrix.format.depth));
  return (matrix.zero_points ? levels - spread(matrix.zero_points)
                             : levels - matrix.format.middle()) *
         spread(matrix.scales);
}

Values import_matmul_nbits(const NodeContext& node) {
  const BlockFormat format{read_bits(node), positive_attribute(node, "block_size"),
                           positive_attribute(node, "K")};
  const int64_t rows = positive_attribute(node, "N");
  if (node.get_int("weight_prepacked", 0) != 0) fail("prepacked weights are not supported");
  const bool rounds_input = allows_rounding(node.get_int("accuracy_level", 0));
  const Value a = node.input(0);
  const Value zero_points = node.optional_input(3);
  const bool has_float_zero_points = zero_points && is_float(zero_points.dtype());
  BlockOperands matrix = read_block_matrix(format, rows, node.input(1), node.input(2),
                                           has_float_zero_points ? Value() : zero_points);

  Value result;
  if (Value groups = node.optional_input(4); groups || has_float_zero_points) {
    if (has_float_zero_points) matrix.zero_points = reshape(zero_points, matrix.scales.shape());
    expect_integer(groups, "g_idx");
    expect_rank(groups, 1, "g_idx");
    groups = groups ? slice(groups, 0, 0, format.depth)
                    : iota(node.graph(), format.depth) / format.block_size;
    result = matmul(a, transpose(cast(dequantized_by_group(matrix, groups), a.dtype()), {1, 0}));
  } else {
    result = block_matmul(a, matrix, rounds_input);
  }
  const Value bias = node.optional_input(5);
  return {bias ? result + bias : result};
}

/// The slices of the data at these indices, which are all in range.
Value gather_dequantized(const NodeContext& node, Value indices, int64_t axis) {
  Value data = node.input(0);
  Value scales = node.input(2);
  Value zero_points = node.optional_input(3);
  const int rank = data.rank();
  const int64_t blocked = normalize_axis(node.get_int("quantize_axis", 1), rank);
  const int64_t block_size = positive_attribute(node, "block_size", 128);
  const int64_t bits = read_bits(node);
  expect_rank(scales, rank, "scales");
  if (data.dtype() == DType::kUint8) {
    const Dim depth = data.dim(-1) * (8 / bits);
    const BlockFormat format{bits, block_size, depth.constant().value_or(0)};
    if (rank == 2 && axis == 0 && blocked == 1 && data.dim(0).is_constant() &&
        data.dim(1) == format.row_bytes()) {
      return block_rows(indices,
                        read_block_matrix(format, data.dim(0).offset(), data, scales, zero_points));
    }
    data = unpack_fields(data, bits, depth);
    zero_points = zero_points ? unpack_fields(zero_points, bits, scales.dim(-1))
                              : filled(node.graph(), scales.shape(), format.middle(), data.dtype());
  }
  // Only the chosen slices are dequantized.
  const Value chosen = axis == blocked
                           ? select(less(indices, scalar_like(indices, 0)),
                                    indices + size_scalar(node.graph(), data.dim(axis)), indices)
                           : indices;
  const auto parameters = [&](Value x) {
    return x ? gather(x, axis == blocked ? chosen / block_size : chosen, axis) : x;
  };
  if (axis != blocked) {
    return dequantize({{blocked < axis ? blocked : blocked + indices.rank() - 1, block_size}},
                      gather(data, chosen, axis), parameters(scales), parameters(zero_points));
  }
  const Value levels = cast(gather(data, chosen, axis), scales.dtype());
  return (zero_points ? levels - cast(parameters(zero_points), scales.dtype()) : levels) *
         parameters(scales);
}

/// An index that is out of range gives zeros.
Values import_gather_block_quantized(const NodeContext& node) {
  const Value data = node.input(0);
  const int64_t axis = normalize_axis(node.get_int("gather_axis", 0), data.rank());
  expect_integer(node.input(1), "indices");
  const Value indices = cast(node.input(1), DType::kInt64);
  const Value count = size_scalar(node.graph(), data.dim(axis));
  const Value inside = maximum(minimum(indices, count - 1), -count);
  const Value slices = cast(gather_dequantized(node, inside, axis), node.input(2).dtype());
  Dims shape = indices.shape();
  shape.insert(shape.end(), data.rank() - 1 - axis, 1);
  return {select(reshape(equal(inside, indices), shape), slices, scalar_like(slices, 0))};
}

/// The numbers that bitsandbytes' 4-bit codes stand for.
std::vector<float> code_values(int64_t type) {
  if (type == 1) {  // NF4: quantiles of the normal distribution.
    return {-1,           -0.6961928F,  -0.52507305F,  -0.3949175F,
            -0.28444138F, -0.18477343F, -0.091050036F, 0,
            0.0795803F,   0.1609302F,   0.2461123F,    0.33791524F,
            0.44070983F,  0.562617F,    0.72295684F,   1};
  }
  if (type != 0) fail("attribute 'quant_type' must be 0 or 1, but is {}", type);
  std::vector<float> values;
  for (const float sign : {1.0F, -1.0F}) {
    for (const float twelfths : {0.0F, 0.0625F, 8.0F, 12.0F, 4.0F, 6.0F, 2.0F, 3.0F})
      values.push_back(sign * twelfths / 12);
  }
  return values;
}

/// Its blocks run on from one row to the next, and each byte has its first code in the high half.
Values import_matmul_bnb4(const NodeContext& node) {
  Graph& graph = node.graph();
  const Dim depth = positive_attribute(node, "K"), rows = positive_attribute(node, "N");
  const int64_t block_size = positive_attribute(node, "block_size");
  const std::vector<float> values = code_values(node.get<int64_t>("quant_type"));
  std::vector<float> pairs;
  for (int byte = 0; byte < 256; ++byte)
    pairs.insert(pairs.end(), {values[byte / 16], values[byte % 16]});
  if (node.input(1).dtype() != DType::kUint8)
    fail("B must be uint8, but is {}", node.input(1).type().text());
  const auto flat = [&](Value x) {
    graph.require(Relation::kAtMost, rows * depth, x.type().size(),
                  "the numbers of weights needed and stored");
    return reshape(slice(reshape(x, {x.type().size()}), 0, 0, rows * depth), {rows, depth});
  };
  const Value codes = gather(graph.add_constant(to_tensor(pairs).reshaped({256, 2})),
                             cast(node.input(1), DType::kInt32), 0);
  const Dim blocks = node.input(2).type().size();
  const Value peaks =
      expand(reshape(cast(node.input(2), DType::kFloat32), {blocks, 1}), {blocks, block_size});
  const Value weights = cast(flat(codes) * flat(peaks), node.input(0).dtype());
  return {
      matmul(node.input(0), node.get_flag("transB", true) ? transpose(weights, {1, 0}) : weights)};
}

}  // namespace

BlockOperands read_block_matrix(const BlockFormat& format, int64_t rows, Value levels, Value scales,
                                Value zero_points) {
  checked_element_count(Ints{rows, format.blocks(), format.block_size});
  BlockOperands matrix{format, in_rows(levels, rows), reshape(scales, {rows, format.blocks()})};
  if (levels.dtype() != DType::kUint8)
    fail("packed weights must be uint8, but are {}", levels.type().text());
  if (zero_points) {
    matrix.zero_points = cast(
        unpack_fields(in_rows(zero_points, rows), format.bits, format.blocks()), DType::kUint8);
  }
  return matrix;
}

Operators microsoft_block_operators() {
  return {
      {"GatherBlockQuantized", 1, import_gather_block_quantized, kMicrosoftDomain},
      {"MatMulBnb4", 1, import_matmul_bnb4, kMicrosoftDomain},
      {"MatMulNBits", 1, import_matmul_nbits, kMicrosoftDomain},
  };
}

}  // namespace kiln::frontend::onnx
