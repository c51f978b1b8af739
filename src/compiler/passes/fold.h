#pragma once

#include "compiler/ir/rewrite.h"
#include "kernels/interface/kernel.h"

namespace kiln {

/// The `ConstantFolder` of every graph: it folds sizes, reshaped constants, and small constant
/// results.
Values fold_small(Node& node);

/// Folds any node whose inputs are constants, unless that would greatly enlarge the package.
Values fold_constants(Node& node);

/// The same with far more room, for what no load program can compute.
Values fold_large(Node& node);

/// The same, for the ops that have one of `kernels`, whatever their size.
Values fold_with(const KernelList& kernels, Node& node);

/// Copies the constants that are views of the model's files, which may change once it is compiled.
void own_constants(Graph& graph);

}  // namespace kiln
