#pragma once

#include <functional>
#include <string>
#include <vector>

#include "common/base/workspace.h"

namespace kiln::cpu {

/// One layer of a well-known network, with weights that are never in the cache.
struct Workload {
  using Run = std::function<void(Workspace&)>;

  std::string name;
  /// Counted as for a direct convolution, so Winograd's rate may pass the processor's peak.
  double flops;
  /// Allocates the layer's activations, which the result owns.
  std::function<Run()> prepare;
};

/// Matmuls, convolutions and inverted residual blocks, and int8 convolutions and matmuls.
std::vector<Workload> product_workloads();

}  // namespace kiln::cpu
