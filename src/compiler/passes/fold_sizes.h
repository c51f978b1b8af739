#pragma once

#include "compiler/ir/graph.h"

namespace kiln {

/// Folds a node whose inputs are small tensors of sizes and constants into one `Sizes` node.
Values fold_sizes(Node& node);

}  // namespace kiln
