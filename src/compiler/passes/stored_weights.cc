#include "compiler/passes/stored_weights.h"

#include <algorithm>

#include "common/op_defs/linear.h"
#include "common/op_defs/window.h"
#include "compiler/ops/shape.h"
#include "compiler/passes/patterns.h"

namespace kiln {
namespace {

bool is_per_tensor(Match<Dequantize> weight) { return weight.input(1).rank() == 0; }

/// The axis along which a constant scales the weight, if the weight's own scales can take it in.
std::optional<int64_t> scaled_axis(const Node& node) {
  const auto* op = node.op().as<Binary>();
  if (!op || (op->fn != BinaryFn::kMul && op->fn != BinaryFn::kDiv) || !node.input(1).constant()) {
    return std::nullopt;
  }
  const Value weight = node.input(0);
  // A scale is far below its weights, and in half precision it has no room to shrink further.
  if (bit_width(weight.dtype()) < 32) return std::nullopt;
  for (int axis = 0; axis < weight.rank(); ++axis) {
    if (match_channelwise(weight, axis) && is_vector_along(node.input(1), weight.shape(), axis)) {
      return axis;
    }
  }
  return std::nullopt;
}

/// Whether the node can work on the compressed form of its first input, a stored weight.
bool can_absorb(const Node& node) {
  if (node.op().as<Gather>()) {
    const auto weight = node.input(0).match<Dequantize>();
    return !weight || is_per_tensor(*weight);
  }
  return node.op().as<Transpose>() || scaled_axis(node);
}

Value transposed(Match<Dequantize> weight, const Ints& perm) {
  Dequantize op = weight.op;
  op.granularity.axis = inverse_permutation(perm)[op.granularity.axis];
  const auto moved = [&](Value x) {
    return x && op.granularity.block_size > 0 ? transpose(x, perm) : x;
  };
  return dequantize(op, transpose(weight.input(0), perm), moved(weight.input(1)),
                    moved(weight.input(2)));
}

Value scaled(const Node& node, int64_t axis) {
  const Quantized weight = *match_channelwise(node.input(0), axis);
  const Dim count = node.input(1).type().size();
  const Value scale = node.graph().add(node.op(), {weight.scale, reshape(node.input(1), {count})});
  return dequantize({{axis}}, weight.values, scale,
                    weight.zero_point ? as_vector(weight.zero_point, scale.dim(0)) : Value());
}

/// The inputs of the node that widens a matrix, with a scale for each column at least.
struct ColumnParts {
  Granularity granularity;
  Values inputs;

  bool joins(const ColumnParts& other) const {
    const auto is_alike = [](Value a, Value b) { return a && b ? a.dtype() == b.dtype() : a == b; };
    return granularity.axis == other.granularity.axis &&
           granularity.block_size == other.granularity.block_size &&
           std::ranges::equal(inputs, other.inputs, is_alike);
  }
};

std::optional<ColumnParts> column_parts(Value matrix) {
  if (!is_stored_weight(matrix)) return std::nullopt;
  const auto weight = matrix.match<Dequantize>();
  if (!weight) return ColumnParts{{}, matrix.node().inputs()};
  if (const std::optional<Quantized> parts = match_channelwise(matrix, 1)) {
    const auto each = [&](Value x) { return x ? as_vector(x, matrix.dim(1)) : x; };
    return ColumnParts{{1}, {parts->values, each(parts->scale), each(parts->zero_point)}};
  }
  const Granularity& blocks = weight->op.granularity;
  if (blocks.axis != 0 || blocks.block_size == 0) return std::nullopt;
  return ColumnParts{blocks, weight->node.inputs()};
}

}  // namespace

bool is_stored_weight(Value x) {
  const Node& node = x.node();
  const auto is_constant = [](Value input) { return !input || input.constant(); };
  if (node.op().as<Cast>()) {
    const DType from = node.input(0).dtype();
    if (x.dtype() != DType::kFloat32 || (from != DType::kFloat16 && from != DType::kBfloat16)) {
      return false;
    }
  } else if (!node.op().as<Dequantize>()) {
    return false;
  }
  return x.rank() >= 2 && std::ranges::all_of(node.inputs(), is_constant);
}

bool should_stay_stored(Value x) {
  return is_stored_weight(x) && std::ranges::any_of(x.uses(), [](Value::Use use) {
           const Op& op = use.user->op();
           return use.input == 0 ? can_absorb(*use.user) : op.as<MatMul>() || op.as<Conv>();
         });
}

Value absorb_into_weight(const Node& node) {
  const Value x = node.input(0);
  if (!x || !is_stored_weight(x) || !can_absorb(node)) return {};
  if (node.op().as<Binary>()) return scaled(node, *scaled_axis(node));
  const auto* moves = node.op().as<Transpose>();
  if (const auto weight = x.match<Dequantize>(); weight && moves) {
    return transposed(*weight, moves->perm);
  }
  Values moved = node.inputs();
  Values widened = x.node().inputs();
  moved[0] = widened[0];
  widened[0] = x.graph().add(node.op(), moved);
  return x.graph().add(x.node().op(), widened);
}

Value join_columns(const Values& matrices) {
  std::vector<ColumnParts> all;
  for (const Value matrix : matrices) {
    std::optional<ColumnParts> parts = column_parts(matrix);
    if (!parts || !(all.empty() || parts->joins(all[0]))) return concat(matrices, 1);
    all.push_back(*std::move(parts));
  }
  Values inputs = all[0].inputs;
  for (size_t i = 0; i < inputs.size() && inputs[i]; ++i) {
    Values pieces;
    for (const ColumnParts& parts : all) pieces.push_back(parts.inputs[i]);
    inputs[i] = concat(pieces, -1);
  }
  const bool is_cast = inputs.size() == 1;
  return inputs[0].graph().add(is_cast ? matrices[0].node().op() : Dequantize{all[0].granularity},
                               inputs);
}

std::optional<Quantized> match_channelwise(Value weights, int64_t axis) {
  const auto weight = weights.match<Dequantize>();
  if (!weight || !is_stored_weight(weights) || !is_integer(weight->input(0).dtype())) {
    return std::nullopt;
  }
  const Granularity& granularity = weight->op.granularity;
  if (!is_per_tensor(*weight) && (granularity.axis != axis || granularity.block_size != 0)) {
    return std::nullopt;
  }
  return Quantized{weight->input(0), weight->input(1), weight->input(2)};
}

}  // namespace kiln
