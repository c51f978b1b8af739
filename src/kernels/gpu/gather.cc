#include "common/op_defs/index.h"
#include "common/op_defs/shape.h"
#include "kernels/gpu/plan.h"

namespace kiln::gpu {
namespace {

// Each result reads `depth` indices, which pick a place along as many axes of x.
constexpr std::string_view kGather = R"(
KERNEL(gather)(BUFFER(x), BUFFER(indices), BUFFER(y), BUFFER(fault), int instruction, int bytes,
               int index_type, int count, Axes shape, Axes x_strides, Axes index_strides,
               int depth, Axes picked_sizes, Axes picked_strides) {
  INPUT(char, x); INPUT(char, indices); OUTPUT(char, y); OUTPUT(Fault, fault);
  if (ELEMENT >= count) return;
  const Axes at = position_of(ELEMENT, shape);
  const int first_index = offset_of(at, index_strides);
  int offset = offset_of(at, x_strides);
  for (int i = 0; i < depth; ++i) {
    const i64 index = load_integer(indices, first_index + i, index_type);
    const int size = picked_sizes.at[depth - 1 - i];
    if (index < -size || index >= size) {
      if (ATOMIC_COMPARE_SWAP(&fault->instruction, 0, instruction) == 0) {
        fault->axis_size = size;
        fault->index = index;
      }
      store_bits(y, ELEMENT, bytes, 0);
      return;
    }
    offset += (int)(index < 0 ? index + size : index) * picked_strides.at[depth - 1 - i];
  }
  store_bits(y, ELEMENT, bytes, load_bits(x, offset, bytes));
}
)";

Source gather_source() {
  return {"gather", {any_type_access(), bit_access(), Fault::kSource, kGather}};
}

/// `walk` has the strides of x and of the indices, which pick along `depth` axes from `axis` on.
void gather(const KernelCall& call, Queue& queue, const Walk& walk, int64_t axis, int64_t depth) {
  const TensorView x = call.input(0);
  const TensorView indices = call.input(1);
  const TensorView y = call.output(0);
  const Extents strides = row_major_strides(x.shape);
  queue.launch(groups_for(y.size),
               {x, indices, y, queue.fault(), queue.instruction(), element_size(y.dtype),
                indices.dtype, y.size, walk.shape, walk.strides[0], walk.strides[1], depth,
                innermost_first(x.shape.subspan(axis, depth)),
                innermost_first(IntsView(strides).subspan(axis, depth))});
}

Extents three(int64_t outer, int64_t middle, int64_t inner) {
  return IntsView(std::array{outer, middle, inner});
}

Plan plan(const Gather& op, DType /*dtype*/) {
  return {{gather_source()}, [axis = op.axis](KernelCall& call, Queue& queue) {
            const TensorView x = call.input(0);
            const int64_t run = x.size_between(axis + 1, x.rank());
            const Walk walk(three(x.size_between(0, axis), call.input(1).size, run),
                            {three(x.dim(axis) * run, 0, 1), three(0, 1, 0)});
            gather(call, queue, walk, axis, 1);
          }};
}

Plan plan(const GatherElements& op, DType /*dtype*/) {
  return {{gather_source()}, [axis = op.axis](KernelCall& call, Queue& queue) {
            const IntsView shape = call.input(1).shape;
            Extents strides = row_major_strides(call.input(0).shape);
            strides[axis] = 0;
            gather(call, queue, Walk(shape, {strides, row_major_strides(shape)}), axis, 1);
          }};
}

Plan plan(const GatherNd& op, DType /*dtype*/) {
  return {{gather_source()}, [axis = op.batch_axes](KernelCall& call, Queue& queue) {
            const TensorView x = call.input(0);
            const TensorView indices = call.input(1);
            const int64_t depth = indices.dim(-1);
            const int64_t per_batch = indices.size_between(axis, indices.rank() - 1);
            const Walk walk(
                three(x.size_between(0, axis), per_batch, x.size_between(axis + depth, x.rank())),
                {three(x.size_between(axis, x.rank()), 0, 1), three(per_batch * depth, depth, 0)});
            gather(call, queue, walk, axis, depth);
          }};
}

}  // namespace

PlanList gather_plans() {
  return {plan_entry<Gather, plan>(), plan_entry<GatherElements, plan>(),
          plan_entry<GatherNd, plan>()};
}

}  // namespace kiln::gpu
