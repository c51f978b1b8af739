#include "compiler/passes/fuse.h"

#include "compiler/backends/cpu/blocks.h"
#include "compiler/backends/cpu/integer_ops.h"
#include "compiler/backends/cpu/ops.h"
#include "compiler/backends/cpu/passes.h"
#include "compiler/backends/cpu/weight_only.h"

namespace kiln::cpu {
namespace {

bool is_float32(const Node& node) { return node.output().dtype() == DType::kFloat32; }

constexpr FusedOps kFusedOps =
    FusedOps::of<Fused, PackedMatMul, WeightOnlyMatMul, PackedBlockMatMul, PackedConv,
                 PackedIntegerMatMul, PackedIntegerConv>(is_float32);

}  // namespace

void fuse_epilogues(Graph& graph) { kiln::fuse_epilogues(graph, kFusedOps); }
void fuse_elementwise(Graph& graph) { kiln::fuse_elementwise(graph, kFusedOps); }

}  // namespace kiln::cpu
