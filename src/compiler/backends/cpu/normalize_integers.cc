#include <algorithm>
#include <numeric>

#include "compiler/backends/cpu/integer_ops.h"
#include "compiler/backends/cpu/integer_passes.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/integer_linear.h"
#include "compiler/ops/linear.h"
#include "compiler/ops/quantize.h"
#include "compiler/ops/shape.h"
#include "compiler/passes/cleanup.h"
#include "compiler/passes/moves.h"
#include "compiler/passes/patterns.h"

namespace kiln::cpu {
namespace {

using Rewritten = std::optional<Value>;

constexpr int kHalf = 128;

/// int8 plus 128 as uint8, or the reverse.
Value flip_sign(Value x) {
  const bool is_signed = x.dtype() == DType::kInt8;
  const auto flipped = x.match<QuantizedLut>();
  if (flipped && is_signed) return flipped->input(0);
  Tensor table(is_signed ? DType::kUint8 : DType::kInt8, {2 * kHalf});
  std::iota(table.elements<uint8_t>().begin(), table.elements<uint8_t>().end(), uint8_t{kHalf});
  return x.graph().add(QuantizedLut{}, {x, x.graph().add_constant(table)});
}

Value unsigned_zero_point(Graph& graph, Value zero_point) {
  if (!zero_point) return scalar(graph, kHalf, DType::kUint8);
  return cast(cast(zero_point, DType::kInt32) + kHalf, DType::kUint8);
}

bool has_one_float32_scale(const Node& node) {
  return node.input(1).rank() == 0 && node.input(1).dtype() == DType::kFloat32;
}

Rewritten quantize_unsigned(Match<Quantize> match) {
  if (match.op.to != DType::kInt8 || !has_one_float32_scale(match.node) ||
      match.output().is_invariant()) {
    return std::nullopt;
  }
  return flip_sign(quantize({}, match.input(0), match.input(1),
                            unsigned_zero_point(match.node.graph(), match.input(2))));
}

Values read_unsigned(Node& node) {
  const Op& op = node.op();
  const bool dequantizes =
      op.as<Dequantize>() && has_one_float32_scale(node) && !node.output().is_invariant();
  if (!(dequantizes || op.as<MatMulInteger>() || op.as<ConvInteger>()) ||
      node.input(0).dtype() != DType::kInt8) {
    return {};
  }
  Values inputs = node.inputs();
  inputs[0] = flip_sign(inputs[0]);
  inputs[2] = unsigned_zero_point(node.graph(), inputs[2]);
  return {node.graph().add(op, inputs)};
}

/// Lets a change to int8 sink until it meets the change back.
Values sink_flip(Node& node) {
  if (!picks_elements(node.op()) || node.input(0).dtype() != DType::kInt8 ||
      !node.input(0).match<QuantizedLut>()) {
    return {};
  }
  return {flip_sign(node.graph().add(node.op(), {flip_sign(node.input(0))}))};
}

/// cast(matmul_integer(a, weights)) * (a's scale * the weights' scales)
Rewritten raise_dynamic_matmul(Match<Binary> match) {
  const auto scaled = match_binary(match.output(), BinaryFn::kMul);
  const auto real = scaled ? scaled->a.match_sole<Cast>() : std::nullopt;
  const auto sums = real ? real->input(0).match_sole<MatMulInteger>() : std::nullopt;
  const auto scales = sums ? match_binary(scaled->b, BinaryFn::kMul) : std::nullopt;
  if (!scales || real->op.to != DType::kFloat32 || scales->a.rank() != 0) return std::nullopt;
  const Dims shape = sums->output().shape();
  const Value weights = sums->input(1);
  const Value zero_points = sums->input(3);
  if (!weights.constant() || (zero_points && !zero_points.constant()) || !scales->b.constant() ||
      !is_vector_along(scales->b, shape, std::ssize(shape) - 1)) {
    return std::nullopt;
  }
  const auto each_column = [&](Value x) { return x ? as_vector(x, shape.back()) : x; };
  return match.node.graph().add(
      MatMul{}, {dequantize({}, sums->input(0), scales->a, sums->input(2)),
                 dequantize({{1}}, weights, each_column(scales->b), each_column(zero_points))});
}

/// Exact for up to 258 terms. Beyond that it rounds as any float32 sum, where the model rounds
/// once.
Rewritten multiply_as_floats(Match<Cast> real) {
  const auto sums = real.input(0).match_sole<MatMulInteger>();
  if (!sums || real.op.to != DType::kFloat32 || sums->input(1).is_invariant()) return std::nullopt;
  const auto operand = [&](int i) {
    return ShiftedBytes{sums->input(i), sums->input(i + 2)}.difference(DType::kFloat32);
  };
  real.node.graph().set_origin(sums->node.origin());
  const Value a = operand(0);
  return matmul(a, operand(1));
}

}  // namespace

void multiply_bytes_as_floats(Graph& graph) { rewrite(graph, {multiply_as_floats}); }

void normalize_integers(Graph& graph) {
  const auto is_quantized = [](const Node& node) {
    const Op& op = node.op();
    return op.as<Quantize>() || op.as<Dequantize>() || op.as<MatMulInteger>() ||
           op.as<ConvInteger>();
  };
  if (std::ranges::none_of(graph, is_quantized)) return;
  rewrite(graph, {quantize_unsigned, read_unsigned, sink_flip, raise_dynamic_matmul});
  merge_common_subexpressions(graph);
}

}  // namespace kiln::cpu
