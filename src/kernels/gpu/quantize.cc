#include "common/op_defs/quantize.h"

#include "kernels/gpu/plan.h"

namespace kiln::gpu {
namespace {

// The tensor is [outer, size, inner], and the scales are laid out by the two strides and `block`.
constexpr std::string_view kRequantize = R"(
KERNEL(requantize)(BUFFER(x), BUFFER(scales), BUFFER(zero_points), BUFFER(y), int from, int to,
                   int low, int high, int count, int size, int inner, int block, int outer_stride,
                   int block_stride, int inner_stride) {
  INPUT(char, x); INPUT(float, scales); INPUT(char, zero_points); OUTPUT(char, y);
  if (ELEMENT >= count) return;
  const int row = ELEMENT / inner;
  const int i = row / size * outer_stride + row % size / block * block_stride +
                ELEMENT % inner * inner_stride;
  const i64 zero = zero_points_memory ? load_integer(zero_points, i, is_float(from) ? to : from) : 0;
  if (is_float(from)) {
    const float level = rint(load_float(x, ELEMENT, from) / scales[i]) + (float)zero;
    store_integer(y, ELEMENT, to, level > high ? high : level > low ? (int)level : low);
  } else {
    store_float(y, ELEMENT, to, (float)(load_integer(x, ELEMENT, from) - zero) * scales[i]);
  }
}
)";

void requantize(const Granularity& granularity, const KernelCall& call, Queue& queue) {
  const TensorView x = call.input(0);
  const TensorView scales = call.input(1);
  const TensorView y = call.output(0);
  const bool is_shared = scales.rank() == 0;
  const bool is_blocked = !is_shared && granularity.block_size > 0;
  const int64_t size = is_shared ? 1 : x.dim(granularity.axis);
  const int64_t inner = is_shared ? x.size : x.size_between(granularity.axis + 1, x.rank());
  const int64_t block = is_blocked ? std::min(granularity.block_size, size) : 1;
  const IntegerLimits limits = is_float(y.dtype) ? IntegerLimits{} : integer_limits(y.dtype);
  queue.launch(queue.groups_for(y.size),
               {x, scales, optional_input(call, 2), y, x.dtype, y.dtype, limits.min, limits.max,
                y.size, size, inner, block, is_blocked ? ceil_div(size, block) * inner : 0,
                is_blocked ? inner : 1, is_blocked});
}

template <class Op>
Plan plan(const Op& op, DType /*dtype*/) {
  return {{Source("requantize", {any_type_access(), kRequantize})},
          [op](KernelCall& call, Queue& queue) { requantize(op.granularity, call, queue); }};
}

}  // namespace

PlanList quantize_plans() { return {plan_entry<Quantize, plan>(), plan_entry<Dequantize, plan>()}; }

}  // namespace kiln::gpu
