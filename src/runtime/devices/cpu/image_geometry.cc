#include "runtime/devices/cpu/image_geometry.h"

namespace kiln::cpu {

Extent image_size(IntsView shape) {
  return {shape.size() == 4 ? shape[1] : 1, shape[shape.size() - 2]};
}

bool is_tuned_pool(const Pool& op) {
  return op.channels_last && op.window.rank() <= 2 && op.fn != Pool::Fn::kSum;
}

PoolParams describe_pool(const Pool& op, const KernelCall& call, Extent input) {
  const TensorView y = call.output(0);
  const Window& window = op.window;
  const auto axis = [&](int i, int64_t size) -> PoolAxis {
    if (i < 0) return {};
    return {size,
            y.dim(i + 1),
            window.size[i],
            window.strides[i],
            window.dilations[i],
            call.size(window.pads_before[i]),
            call.size(window.pads_after[i])};
  };
  const PoolKind kind = op.fn == Pool::Fn::kMax       ? PoolKind::kMax
                        : op.fn == Pool::Fn::kAverage ? PoolKind::kAverage
                                                      : PoolKind::kAverageWithPadding;
  return {y.dim(0), y.dim(-1), axis(window.rank() - 2, input.height),
          axis(window.rank() - 1, input.width), kind};
}

}  // namespace kiln::cpu
