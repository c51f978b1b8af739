#pragma once

#include "compiler/frontend/onnx/scope.h"

namespace kiln::frontend::onnx {

/// Imports an If with `continuation` inside each branch, and returns the continuation's results.
/// Throws `RanksDiffer` if their ranks depend on the branch.
Values import_conditional(const NodeContext& node, const Continuation& continuation);

}  // namespace kiln::frontend::onnx
