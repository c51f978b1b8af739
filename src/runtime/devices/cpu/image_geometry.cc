#include "runtime/devices/cpu/image_geometry.h"

namespace kiln::cpu {

Extent image_size(IntsView shape) {
  const size_t rank = shape.size();
  return {rank >= 4 ? shape[rank - 3] : 1, shape[rank - 2], rank == 5 ? shape[1] : 1};
}

bool is_tuned_pool(const Pool& op) {
  return op.channels_last && op.window.rank() <= 2 && op.fn != Pool::Fn::kSum;
}

PoolKind pool_kind(const Pool& op) {
  return op.fn == Pool::Fn::kMax       ? PoolKind::kMax
         : op.fn == Pool::Fn::kAverage ? PoolKind::kAverage
                                       : PoolKind::kAverageWithPadding;
}

PoolAxis describe_pool_axis(const Pool& op, const KernelCall& call, int axis, int64_t input) {
  const Window& window = op.window;
  return {input,
          call.output(0).dim(axis + (op.channels_last ? 1 : 2)),
          window.size[axis],
          window.strides[axis],
          window.dilations[axis],
          call.size(window.pads_before[axis]),
          call.size(window.pads_after[axis])};
}

PoolParams describe_pool(const Pool& op, const KernelCall& call, Extent input) {
  const TensorView y = call.output(0);
  const int last = op.window.rank() - 1;
  return {y.dim(0), y.dim(-1),
          last > 0 ? describe_pool_axis(op, call, 0, input.height) : PoolAxis(),
          describe_pool_axis(op, call, last, input.width), pool_kind(op)};
}

}  // namespace kiln::cpu
