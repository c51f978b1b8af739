#pragma once

#include "ir/graph.h"
#include "opset/tabular.h"
#include "opset/tree_ensemble.h"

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
