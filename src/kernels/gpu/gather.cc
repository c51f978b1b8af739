#include "common/op_defs/index.h"
#include "common/op_defs/shape.h"
#include "kernels/gpu/indexing.h"

namespace kiln::gpu {
namespace {

constexpr std::string_view kGather = R"(
KERNEL(gather)(BUFFER(y), BUFFER(x), int bytes, int count, PICKS) {
  INPUT(char, x); OUTPUT(char, y);
  if (ELEMENT >= count) return;
  const int offset = PICKED(ELEMENT);
  store_bits(y, ELEMENT, bytes, offset < 0 ? 0 : load_bits(x, offset, bytes));
}
)";

Source gather_source() { return {"gather", {pick_functions(), bit_access(), kGather}}; }

/// `walk` is as for `pick_arguments`, with one place for each result.
void gather(const KernelCall& call, Queue& queue, const Walk& walk, int64_t axis, int64_t depth) {
  const TensorView y = call.output(0);
  std::vector<Argument> arguments = pick_arguments(call, queue, walk, axis, depth);
  arguments.insert(arguments.begin(), {y, call.input(0), element_size(y.dtype), y.size});
  queue.launch(0, queue.groups_for(y.size), arguments);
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
            gather(call, queue, element_walk(call, axis), axis, 1);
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
