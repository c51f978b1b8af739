#pragma once

#include <string>

#include "common/base/function_ref.h"
#include "compiler/frontend/continuation.h"

namespace kiln::frontend {

struct Branches {
  /// Builds the branch for one value of the condition, and then the continuation.
  FunctionRef<Values(Region& region, bool truth)> build;
  /// Such as "its then_branch", for a run that takes a branch that does not type-check.
  FunctionRef<std::string(bool truth)> name;
};

/// Adds an If to `outer`, unless the condition is known there or only one branch type-checks.
/// Throws `RanksDiffer` if a result has another rank in each branch, and is not a model's output.
Values build_branches(Region& outer, Value condition, const Branches& branches,
                      const Continuation& continuation);

}  // namespace kiln::frontend
