#pragma once

#include "ir/graph.h"
#include "opset/cpu_narrow.h"

namespace kiln {

Types infer(const NarrowMatMul& op, TypeRules& rules);

namespace cpu {

/// Has each product whose weights are stored narrow read them so.
void select_narrow_products(Graph& graph);

}  // namespace cpu
}  // namespace kiln
