#include "compiler/backends/cpu/bfloat16.h"

#include <algorithm>

#include "common/base/convert.h"
#include "compiler/backends/cpu/ops.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/shape.h"
#include "compiler/passes/stored_weights.h"

namespace kiln::cpu {
namespace {

/// A shorter sum gains nothing. It is also how a model multiplies coordinates, positions and
/// pixels, which need more than bfloat16's eight bits.
constexpr int64_t kLeastPairedDepth = 16;
/// Smaller tables hold positions and types, whose errors would reach every token.
constexpr int64_t kLeastNarrowedRows = 4096;

std::optional<Value> narrow_table(Match<Gather> lookup) {
  const Value table = lookup.input(0);
  if (!lookup.node.origin().allows_bfloat16 || lookup.op.axis != 0 || !table.constant() ||
      table.dtype() != DType::kFloat32 || table.rank() != 2 ||
      table.dim(0).offset() < kLeastNarrowedRows || table.dim(1).offset() < kLeastPairedDepth) {
    return std::nullopt;
  }
  const Value narrow =
      table.graph().add_shared_constant(converted(*table.constant(), DType::kBfloat16));
  return cast(gather(narrow, lookup.input(1), 0), DType::kFloat32);
}

bool is_even(const Dim& size) { return size.constant().value_or(1) % 2 == 0; }

bool is_paired_conv(const PackedConv* conv, int64_t FilterFormat::* channels) {
  return conv && conv->format.algorithm == ConvAlgorithm::kDirectBfloat16 &&
         conv->format.*channels % (2 * conv->format.groups) == 0;
}

bool is_only_read_as_pairs(Value x) {
  return std::ranges::all_of(x.uses(), [&](Value::Use use) {
    const Op& op = use.user->op();
    if (op.as<Reshape>()) return is_only_read_as_pairs(use.user->output());
    const auto* matmul = op.as<PackedMatMul>();
    return use.input == 0 &&
           (matmul ? matmul->in_bfloat16 && is_even(x.dim(-1))
                   : is_paired_conv(op.as<PackedConv>(), &FilterFormat::input_channels));
  });
}

/// The same op with a result of bfloat16, if it can give one.
std::optional<Op> rounding_form(const Node& node) {
  // A residual is read quickest in whole rows, and sums are rounded a few columns at a time.
  if (node.input(3)) return std::nullopt;
  const auto rounding = [](auto op) { return op.to = DType::kBfloat16, Op(op); };
  if (const auto* matmul = node.op().as<PackedMatMul>()) {
    if (matmul->in_bfloat16 && is_even(matmul->shape.back())) return rounding(*matmul);
  }
  // A dilated one would lose more by computing the taps in its padding.
  const auto* conv = node.op().as<PackedConv>();
  if (is_paired_conv(conv, &FilterFormat::output_channels) &&
      product(conv->format.dilations) == 1) {
    return rounding(*conv);
  }
  return std::nullopt;
}

void redirect_readers(Value from, Value to) {
  Graph& graph = from.graph();
  for (const Value::Use use : std::vector(from.uses())) {
    if (!use.user->op().as<Reshape>()) {
      graph.replace_input(*use.user, 0, to);
      continue;
    }
    graph.insert_before(*use.user);
    redirect_readers(use.user->output(), graph.add(use.user->op(), {to}));
  }
}

}  // namespace

bool suits_bfloat16(const Node& node) {
  if (!node.origin().allows_bfloat16 || node.output().dtype() != DType::kFloat32) return false;
  const Dim depth = node.op().as<Conv>() ? node.input(1).dim(1) : node.input(0).dim(-1);
  return depth.range().max >= kLeastPairedDepth;
}

Value unstored_halves(Value weights) {
  if (!weights.match<Cast>() || !is_stored_weight(weights)) return weights;
  return weights.graph().add_constant(
      converted(*weights.node().input(0).constant(), DType::kFloat32));
}

Value stored_as_bfloat16(Value weights) {
  if (!weights.constant()) return weights;
  return cast(weights.graph().add_shared_constant(converted(*weights.constant(), DType::kBfloat16)),
              DType::kFloat32);
}

void narrow_tables(Graph& graph) { rewrite(graph, {narrow_table}); }

void keep_bfloat16_between_layers(Graph& graph) {
  for (Node& node : graph) {
    const std::optional<Op> op = rounding_form(node);
    if (!op || !node.is_used() || !is_only_read_as_pairs(node.output())) continue;
    graph.insert_before(node);
    redirect_readers(node.output(), graph.add(*op, node.inputs()));
  }
  graph.insert_at_end();
}

}  // namespace kiln::cpu
