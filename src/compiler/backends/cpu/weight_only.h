#pragma once

#include "common/op_defs/cpu/weight_only.h"
#include "compiler/ir/graph.h"

namespace kiln {

Types infer(const NarrowMatMul& op, TypeRules& rules);

namespace cpu {

/// Has each product whose weights are stored narrow read them so.
void select_narrow_products(Graph& graph);

}  // namespace cpu
}  // namespace kiln
