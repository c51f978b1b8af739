#pragma once

#include <vector>

#include "lower/schedule.h"

namespace kiln {

/// A schedule, cut into the work on its invariant arguments and the rest.
struct Hoisted {
  /// Has no results if there is nothing to do once.
  Schedule load;
  /// Takes the arguments that it still needs, and then the results of `load`.
  Schedule main;
  /// Positions among the original arguments.
  std::vector<int> load_arguments;
  std::vector<int> main_arguments;
};

/// With `reads_host_weights`, `main` takes an invariant argument as it is where no step changes it.
/// Otherwise `load` passes it on, so that it lies on the device. No buffers may be shared yet.
Hoisted hoist_invariants(const Schedule& schedule, bool reads_host_weights);

}  // namespace kiln
