#pragma once

#include "common/base/tensor_view.h"
#include "common/base/workspace.h"
#include "common/op_defs/sampling.h"

// The ops of `common/op_defs/sampling.h` on float32, with the channels last in images and results.

namespace kiln::cpu {

void sample_points(const SamplePoints& op, const TensorView& images, const TensorView& points,
                   float* y, Workspace& workspace);

/// For `RoiPool::Fn::kSampledAverage`.
void average_boxes(const RoiPool& op, const TensorView& images, const float* boxes,
                   const TensorView& indices, float* y, Workspace& workspace);

}  // namespace kiln::cpu
