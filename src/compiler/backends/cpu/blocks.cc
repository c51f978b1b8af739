#include "compiler/backends/cpu/blocks.h"

#include <algorithm>

#include "common/base/convert.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/type_rules.h"
#include "compiler/ops/blocks.h"
#include "compiler/ops/elementwise.h"
#include "kernels/cpu/blocks/packing.h"

namespace kiln {

Types infer(const PackedBlockMatMul& op, TypeRules& /*rules*/) {
  return {{DType::kFloat32, op.shape}};
}

Types infer(const PackedBlockColumns& op, TypeRules& rules) {
  rules.require_dtype(1, DType::kInt64);
  Dims shape = rules.input(1).shape;
  shape.emplace_back(op.depth);
  return {{DType::kFloat32, shape}};
}

namespace cpu {
namespace {

/// An embedding and the output layer that is tied to it get the same constant.
std::pair<BlockPacking, Value> packed_operands(const Node& node, const BlockFormat& format) {
  const Tensor scales = converted(*node.input(2).constant(), DType::kFloat32);
  const auto bytes_of = [](Value x) {
    return x ? x.constant()->elements<uint8_t>().data() : nullptr;
  };
  const BlockMatrix matrix{format, node.input(1).dim(0).offset(), bytes_of(node.input(1)),
                           scales.elements<float>().data(), bytes_of(node.input(3))};
  const BlockPacking packing = choose_packing(matrix);
  Tensor bytes(DType::kUint8, {BlockLayout(packing, format.depth).size(matrix.rows)});
  pack_blocks(packing, matrix, bytes.elements<uint8_t>().data());
  return {packing, node.graph().add_shared_constant(std::move(bytes))};
}

std::optional<Value> select_block_matmul(Match<BlockMatMul> match) {
  if (!has_block_kernel(match.node)) return std::nullopt;
  const auto [packing, weights] = packed_operands(match.node, match.op.format);
  return match.node.graph().add(
      PackedBlockMatMul{
          packing, match.output().shape(), {}, match.op.rounds_input, match.op.input_limit},
      {match.input(0), weights, {}, {}});
}

std::optional<Value> select_block_rows(Match<BlockRows> match) {
  if (!has_block_kernel(match.node)) return std::nullopt;
  const auto [packing, weights] = packed_operands(match.node, match.op.format);
  return match.node.graph().add(
      PackedBlockColumns{packing, match.op.format.depth, match.input(1).dim(0).offset()},
      {weights, cast(match.input(0), DType::kInt64)});
}

}  // namespace

bool has_block_kernel(const Node& node) {
  const auto* product = node.op().as<BlockMatMul>();
  const auto* rows = node.op().as<BlockRows>();
  if (!product && !rows) return false;
  const auto is_constant = [](Value x) { return !x || (x.constant() && x.constant()->size() > 0); };
  return is_packable(product ? product->format : rows->format) &&
         node.output().dtype() == DType::kFloat32 &&
         std::ranges::all_of(std::span(node.inputs()).subspan(1), is_constant);
}

void select_block_layers(Graph& graph) { rewrite(graph, {select_block_matmul, select_block_rows}); }

}  // namespace cpu
}  // namespace kiln
