#pragma once

#include "common/base/function_ref.h"
#include "common/op_defs/control_flow.h"
#include "compiler/frontend/region.h"

namespace kiln::frontend {

struct LoopStart {
  /// The most iterations, as an int64 scalar. Null for no limit.
  Value limit;
  /// Null for true.
  Value condition;
  Values carried;
  Loop::Collect collect = Loop::Collect::kStacked;
};

/// What one iteration gives.
struct LoopStep {
  /// Null for true.
  Value condition;
  /// The next carried values, and then the tensors to collect.
  Values results;
};

using LoopBody = FunctionRef<LoopStep(Region& body, Value iteration, const Values& carried)>;

/// Adds a Loop to `outer`. The carried values begin with their first types, and `body` is built
/// again with looser ones until an iteration keeps them, so sizes that never change stay as they
/// are.
Values build_loop(Region& outer, LoopStart start, LoopBody body);

}  // namespace kiln::frontend
