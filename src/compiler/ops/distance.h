#pragma once

#include "common/op_defs/distance.h"
#include "compiler/ir/graph.h"

namespace kiln {

Types infer(const Distance& op, TypeRules& rules);
Types infer(const DistanceGrad& op, TypeRules& rules);

Value distance(Metric metric, Value a, Value b);
/// The gradients of `a` and `b`. Only `Metric::kL2` reads the distances `d`.
Values distance_grad(Metric metric, Value g, Value a, Value b, Value d);

}  // namespace kiln
