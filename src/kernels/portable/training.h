#pragma once

#include "common/op_defs/training.h"
#include "kernels/interface/kernel.h"

namespace kiln::portable {

/// The arithmetic of a step, which a device may replace by faster loops.
struct StepLoops {
  void (*update)(const StepFactors& factors, const WeightSpan& span);
  /// Leaves a row of zeros as it is.
  void (*scale_to_unit)(float* row, int64_t length);
};

void take_step(const OptimizerStep& op, KernelCall& call, const StepLoops& loops);

}  // namespace kiln::portable
