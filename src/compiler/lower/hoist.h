#pragma once

#include <vector>

#include "compiler/lower/schedule.h"

namespace kiln {

/// A schedule, cut in two: the work on weights that the compiler could not do, and the rest.
struct Hoisted {
  struct Load {
    Schedule schedule;
    /// Positions among the original arguments.
    std::vector<int> arguments;
  };

  std::vector<Load> loads;
  /// Takes the arguments that it still needs, and then the results of each load in turn.
  Schedule main;
  /// Positions among the original arguments.
  std::vector<int> main_arguments;
};

/// Whether it has invariant arguments, or steps on constants that the compiler did not fold: those
/// that widen or transform weights, or whose results would make the package large.
bool has_work_to_hoist(const Schedule& schedule);

/// With `reads_host_weights`, `main` takes an invariant argument as it is where no step changes it.
/// Otherwise a load passes it on, so that it lies on the device, and weights that have nothing to
/// do with each other get a load each, so that the device holds one at a time in its given form. No
/// buffers may be shared yet.
Hoisted hoist_invariants(const Schedule& schedule, bool reads_host_weights);

}  // namespace kiln
