#pragma once

#include <cstdint>

#include "common/base/workspace.h"
#include "common/op_defs/distance.h"

// Both kernels give the same bits on any number of threads. Any size may be zero.

namespace kiln::cpu {

/// Every pair of a row of a[m][k] and a row of b[n][k].
struct RowPairs {
  Metric metric = Metric::kL1;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  const float* a = nullptr;
  const float* b = nullptr;
};

/// Fills d[m][n].
void distances(const RowPairs& pairs, float* d, Workspace& workspace);

/// The operands of `DistanceGrad`, beside the rows.
struct DistanceGradients {
  const float* g = nullptr;
  const float* d = nullptr;  ///< For `Metric::kL2` only.
  float* da = nullptr;
  float* db = nullptr;
};

void distance_gradients(const RowPairs& pairs, const DistanceGradients& operands,
                        Workspace& workspace);

}  // namespace kiln::cpu
