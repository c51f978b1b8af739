#pragma once

#include "common/op_defs/tabular.h"
#include "common/op_defs/tree_ensemble.h"
#include "compiler/ir/graph.h"

namespace kiln {

Types infer(const TreeEnsemble& op, TypeRules& rules);
Types infer(const Lookup& op, TypeRules& rules);
Types infer(const ZipMap& op, TypeRules& rules);
Types infer(const MapGet& op, TypeRules& rules);
Types infer(const MapValues& op, TypeRules& rules);
Types infer(const CouplePairs& op, TypeRules& rules);

/// See `Lookup`.
Value lookup(Value x, const Tensor& keys, bool required = false);

}  // namespace kiln
