#include "common/op_defs/threshold_backward.h"
#include "common/op_defs/window_gradients.h"
#include "kernels/cpu/simd/axis_view.h"
#include "kernels/cpu/training/optimizer.h"
#include "kernels/cpu/training/window_gradients.h"
#include "kernels/portable/training.h"
#include "runtime/devices/cpu/tuned_kernels.h"

namespace kiln::cpu {
namespace {

/// A 1-D image is a 2-D one of height 1.
WindowedImages describe_images(const Window& window, const KernelCall& call) {
  const TensorView x = call.input(0);
  const TensorView gradient = call.input(1);
  const auto axis = [&](int i) -> PoolAxis {
    if (i < 0) return {};
    return {x.dim(i + 1),      gradient.dim(i + 1), window.size[i],
            window.strides[i], window.dilations[i], call.size(window.pads_before[i])};
  };
  return {x.dim(0),      x.dim(-1),           axis(window.rank() - 2), axis(window.rank() - 1),
          x.as<float>(), gradient.as<float>()};
}

void run(const ConvFilterGrad& op, KernelCall& call) {
  conv_filter_gradient(describe_images(op.window, call), call.input(1).dim(-1), op.groups,
                       call.output(0).as<float>(), call.workspace());
}

void run(const PoolGrad& op, KernelCall& call) {
  pool_gradient(describe_images(op.window, call), op.is_max, call.output(0).as<float>(),
                call.workspace());
}

void run(const ThresholdBackward& op, KernelCall& call) {
  const float* values = call.input(0).as<float>();
  const float* x = call.input(1).as<float>();
  const TensorView y = call.output(0);
  for_row_ranges(y.size, 1, call.workspace(), [&](int64_t begin, int64_t end) {
    gate(values + begin, x + begin, op.threshold, op.above, y.as<float>() + begin, end - begin);
  });
}

void run(const OptimizerStep& op, KernelCall& call) {
  portable::take_step(op, call, {update_weights, scale_to_unit});
}

}  // namespace

struct TrainingKernels {
  static constexpr std::array kEntries = {kernel<ConvFilterGrad, run>(), kernel<PoolGrad, run>(),
                                          kernel<ThresholdBackward, run>(),
                                          kernel<OptimizerStep, run>()};
};

KernelList training_kernels() { return list_of<TrainingKernels>(); }

}  // namespace kiln::cpu
