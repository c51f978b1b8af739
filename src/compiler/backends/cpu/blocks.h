#pragma once

#include "common/op_defs/cpu/blocks.h"
#include "compiler/ir/graph.h"

namespace kiln {

Types infer(const PackedBlockMatMul& op, TypeRules& rules);
Types infer(const PackedBlockColumns& op, TypeRules& rules);

namespace cpu {

/// Whether `select_block_layers` takes the node.
bool has_block_kernel(const Node& node);

/// Packs the weights of matmuls and embeddings that are in blocks.
void select_block_layers(Graph& graph);

}  // namespace cpu
}  // namespace kiln
