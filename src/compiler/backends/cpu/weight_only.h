#pragma once

#include "common/op_defs/cpu/weight_only.h"
#include "compiler/ir/graph.h"

namespace kiln {

Types infer(const WeightOnlyMatMul& op, TypeRules& rules);

namespace cpu {

/// Has each matmul whose weights are stored in fewer bits read them so.
void select_weight_only_matmuls(Graph& graph);

}  // namespace cpu
}  // namespace kiln
