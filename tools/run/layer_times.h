#pragma once

#include <span>
#include <string>
#include <vector>

#include "kiln/runner.h"
#include "kiln/trace.h"

namespace kiln::tool {

/// What one instruction did in a run. It may lie inside an If or a Loop.
struct LayerTime {
  std::string node;
  std::string kernel;
  /// An index into `Package::layers()`, or -1 inside an If or a Loop.
  int layer = -1;
  int64_t calls = 0;
  /// Medians over runs, of all its calls together. The first leaves out the instructions inside it.
  double own_seconds = 0;
  double seconds = 0;
  /// The type is that of its first call, and the operations are those of all.
  Trace::Event::Details details;
};

/// Traces `runs` runs. The result is in the order in which the instructions first ran.
std::vector<LayerTime> time_layers(const Package& package, RunnerOptions options,
                                   std::span<const Datum> inputs, size_t runs);

/// Prints the totals by kernel, and the slowest layers.
void print_layer_times(std::vector<LayerTime> layers);

}  // namespace kiln::tool
