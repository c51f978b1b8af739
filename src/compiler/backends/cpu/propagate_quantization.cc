#include <algorithm>
#include <cmath>
#include <numeric>

#include "common/op_defs/reduce.h"
#include "compiler/backends/cpu/filter_format.h"
#include "compiler/backends/cpu/integer_ops.h"
#include "compiler/backends/cpu/integer_passes.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/quantize.h"
#include "compiler/ops/shape.h"
#include "compiler/passes/moves.h"
#include "compiler/passes/patterns.h"

namespace kiln::cpu {
namespace {

using Rewritten = std::optional<Value>;
using enum IntegerLayer::Input;

/// How far back from a `Quantize` its bytes are looked for.
constexpr int kMaxDepth = 6;

Tensor identity_table() {
  Tensor table(DType::kUint8, {256});
  std::iota(table.elements<uint8_t>().begin(), table.elements<uint8_t>().end(), uint8_t{0});
  return table;
}

/// Computes an expression of one tensor of bytes for each of their 256 values, by letting the graph
/// fold the same ops on a constant.
class Tabulator {
 public:
  /// Null unless the node is such an expression.
  Value apply(const Node& node, int depth = 0) {
    const Op& op = node.op();
    if (depth > kMaxDepth || !(op.as<Unary>() || op.as<Binary>() || constant_unit(node))) return {};
    Values inputs = node.inputs();
    for (Value& input : inputs) {
      if (!input) continue;
      input = table_of(input, depth + 1);
      if (!input) return {};
    }
    return node.graph().add(op, inputs);
  }

  Value source() const { return source_; }

 private:
  Value table_of(Value x, int depth) {
    if (x.constant()) return x.type().size() == 1 ? reshape(x, {}) : Value();
    if (x.dtype() != DType::kUint8) return apply(x.node(), depth);
    const auto lookup = x.match<QuantizedLut>();
    const Value bytes = lookup ? lookup->input(0) : x;
    if (source_ && source_ != bytes) return {};
    source_ = bytes;
    return lookup ? lookup->input(1) : x.graph().add_constant(identity_table());
  }

  Value source_;
};

Rewritten tabulate(Match<Quantize> match) {
  Tabulator tabulator;
  const Value table = tabulator.apply(match.node);
  const Value source = tabulator.source();
  if (!table || !table.constant() || !source || source.shape() != match.output().shape()) {
    return std::nullopt;
  }
  const Tensor identity = identity_table();
  const bool changes_nothing =
      source.dtype() == DType::kUint8 &&
      std::ranges::equal(table.constant()->elements<uint8_t>(), identity.elements<uint8_t>());
  return changes_nothing ? source : match.node.graph().add(QuantizedLut{}, {source, table});
}

Rewritten quantized_add(Match<Quantize> match) {
  const std::optional<QuantParams> unit = constant_unit(match.node);
  QuantizedAdd op;
  Value x = match.input(0);
  for (const BinaryFn fn : {BinaryFn::kMin, BinaryFn::kMax}) {
    const auto bound = is_used_once(x) ? match_with_scalar(x, fn) : std::nullopt;
    if (!bound) continue;
    (fn == BinaryFn::kMin ? op.high : op.low) = static_cast<float>(bound->scalar);
    x = bound->x;
  }
  const bool is_ordered = op.low <= op.high;
  const auto sum = is_used_once(x) ? match_binary(x, BinaryFn::kAdd) : std::nullopt;
  if (!unit || !is_ordered || !sum || sum->a.shape() != sum->b.shape()) return std::nullopt;
  const std::optional<Bytes> a = match_bytes(sum->a);
  const std::optional<Bytes> b = match_bytes(sum->b);
  if (!a || !b) return std::nullopt;
  op.a_unit = a->unit;
  op.b_unit = b->unit;
  op.output_unit = *unit;
  match.node.graph().set_origin(x.node().origin());
  return match.node.graph().add(op, {a->values, b->values});
}

Rewritten average_bytes(Match<Reduce> match) {
  const std::optional<Bytes> x = match_bytes(match.input(0));
  if (!x || match.op.fn != Reduce::Fn::kMean || x->values.rank() < 3 ||
      match.op.axes != axis_range(1, x->values.rank() - 1)) {
    return std::nullopt;
  }
  return match.node.graph().add(QuantizedMean{x->unit}, {x->values});
}

bool moves_elements(const Op& op) { return picks_elements(op) || op.as<Concat>() || op.as<Pad>(); }

/// Whether a `Quantize` that moves up from `x` may meet something that takes it in.
bool comes_from_bytes(Value x, int depth = 0) {
  if (!x || depth > kMaxDepth) return false;
  const Node& node = x.node();
  if (match_bytes(x) || as_integer_layer(node)) return true;
  return (moves_elements(node.op()) || node.op().as<Unary>() || node.op().as<Binary>()) &&
         std::ranges::any_of(node.inputs(),
                             [&](Value input) { return comes_from_bytes(input, depth + 1); });
}

/// Rounding keeps the order of numbers, so it can come before a maximum as well as before a move.
Rewritten hoist_quantize(Match<Quantize> match) {
  const Node& move = match.input(0).node();
  if (!constant_unit(match.node) || !moves_elements(move.op()) || !is_used_once(move.output()) ||
      !comes_from_bytes(move.output())) {
    return std::nullopt;
  }
  move.graph().set_origin(move.origin());
  Values inputs = move.inputs();
  for (Value& input : inputs) {
    if (input) input = quantize(match.op, input, match.input(1), match.input(2));
  }
  return move.graph().add(move.op(), inputs);
}

Rewritten fuse_quantize(Match<Quantize> match) {
  const std::optional<QuantParams> unit = constant_unit(match.node);
  std::optional<LayerEdit> layer = LayerEdit::feeding(match.input(0));
  if (!unit || !layer) return std::nullopt;
  layer->op.to = DType::kUint8;
  layer->op.output_unit = *unit;
  return layer->build();
}

Rewritten fuse_table(Match<QuantizedLut> match) {
  std::optional<LayerEdit> layer = LayerEdit::feeding(match.input(0));
  if (!layer || layer->inputs[kTable] || match.output().dtype() != DType::kUint8) {
    return std::nullopt;
  }
  layer->inputs[kTable] = match.input(1);
  return layer->build();
}

Values fuse_byte_residual(Node& node) {
  const auto residual = as_integer_layer(node) ? match_bytes(node.input(kResidual)) : std::nullopt;
  if (!residual) return {};
  LayerEdit layer(node);
  layer.inputs[kResidual] = residual->values;
  layer.op.residual_unit = residual->unit;
  return {layer.build()};
}

Rewritten fuse_planar_input(Match<PackedIntegerConv> match) {
  const Value planes = match.op.planar_input ? Value() : picture_planes(match.input(kX));
  const auto rounded = planes.match_sole<Quantize>();
  if (!rounded || !constant_unit(rounded->node) || rounded->input(1) != match.input(kScale) ||
      rounded->input(2) != match.input(kZeroPoint)) {
    return std::nullopt;
  }
  PackedIntegerConv op = match.op;
  op.planar_input = true;
  Values inputs = match.node.inputs();
  inputs[kX] = rounded->input(0);
  return match.node.graph().add(op, inputs);
}

/// Only floats have a tuned transpose.
Rewritten transpose_floats(Match<Transpose> match) {
  const auto rounded = match.input(0).match_sole<Quantize>();
  if (!rounded || !converts_per_tensor(rounded->node)) return std::nullopt;
  return quantize(rounded->op, simplest_transpose(rounded->input(0), match.op.perm),
                  rounded->input(1), rounded->input(2));
}

}  // namespace

void propagate_quantization(Graph& graph) {
  rewrite(graph, {tabulate, quantized_add, average_bytes, hoist_quantize});
}

void fuse_conversions(Graph& graph) {
  if (!has_integer_layers(graph)) return;
  rewrite(graph, {fuse_quantize, fuse_table, fuse_byte_residual, fuse_planar_input});
  rewrite(graph, {transpose_floats});
}

}  // namespace kiln::cpu
