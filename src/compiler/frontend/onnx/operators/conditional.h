#pragma once

#include "compiler/frontend/onnx/scope.h"

namespace kiln::onnx {

/// Imports an If with `sequel` inside each branch, and returns the sequel's results. Throws
/// `RanksDiffer` if their ranks depend on the branch.
Values import_conditional(const NodeContext& node, const Sequel& sequel);

}  // namespace kiln::onnx
