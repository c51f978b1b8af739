#include "common/op_defs/index.h"
#include "kernels/gpu/indexing.h"
#include "kernels/gpu/sort.h"

// Updates that meet in one place must apply in their order. So they are sorted by place, and one
// thread applies all that an element gets.

namespace kiln::gpu {
namespace {

enum ScatterKernel : uint8_t { kLocateKernel, kMergeKernel, kScatterKernel };

constexpr std::string_view kLocate = R"(
KERNEL(locate)(BUFFER(places), int count, PICKS) {
  OUTPUT(int, places);
  if (ELEMENT < count) places[ELEMENT] = PICKED(ELEMENT);
}
)";

constexpr std::string_view kScatter = R"(
#define PLACE(i) places[order[i]]
#define UPDATE(i) ((int)order[i] * length + column)

// Each of the `runs` updates is `length` elements.
KERNEL(scatter)(BUFFER(places), BUFFER(order), BUFFER(updates), BUFFER(y), int type, int bytes,
                int combine, int runs, int length) {
  INPUT(int, places); INPUT(i64, order); INPUT(char, updates); OUTPUT(char, y);
  if (ELEMENT >= runs * length) return;
  const int first = ELEMENT / length;
  const int column = ELEMENT % length;
  const int place = PLACE(first);
  if (place < 0) return;
  const int at = place + column;
  if (combine == REPLACE) {
    if (first + 1 < runs && PLACE(first + 1) == place) return;
    store_bits(y, at, bytes, load_bits(updates, UPDATE(first), bytes));
    return;
  }
  if (first > 0 && PLACE(first - 1) == place) return;
  if (is_float(type)) {
    float a = load_float(y, at, type);
    for (int i = first; i < runs && PLACE(i) == place; ++i) {
      const float b = load_float(updates, UPDATE(i), type);
      a = combine == ADD ? a + b : combine == MUL ? a * b : combine == MAX ? MAXIMUM(a, b) : MINIMUM(a, b);
    }
    store_float(y, at, type, a);
  } else {
    i64 a = load_integer(y, at, type);
    for (int i = first; i < runs && PLACE(i) == place; ++i) {
      const i64 b = load_integer(updates, UPDATE(i), type);
      a = combine == ADD ? (i64)((u64)a + (u64)b) : combine == MUL ? (i64)((u64)a * (u64)b)
          : combine == MAX ? MAXIMUM(a, b) : MINIMUM(a, b);
    }
    store_integer(y, at, type, a);
  }
}
)";

std::vector<Source> scatter_sources() {
  using enum Combine;
  return {{"locate", {pick_functions(), kLocate}},
          merge_source(DType::kInt32),
          {"scatter",
           {any_type_access(), bit_access(), define("REPLACE", kReplace), define("ADD", kAdd),
            define("MUL", kMul), define("MAX", kMax), kScatter}}};
}

/// `walk` is as for `pick_arguments`, with one place for each of the `runs`.
void scatter(Combine combine, const KernelCall& call, Queue& queue, const Walk& walk, int64_t runs,
             int64_t axis, int64_t depth) {
  const TensorView x = call.input(0);
  const TensorView updates = call.input(2);
  const TensorView y = call.output(0);
  if (y.data != x.data) queue.copy({y.data}, {x.data}, y.byte_size());
  if (runs == 0) return;

  const Address places = queue.scratch(runs * sizeof(int32_t));
  const Address order = queue.scratch(runs * sizeof(int64_t));
  std::vector<Argument> arguments = pick_arguments(call, queue, walk, axis, depth);
  arguments.insert(arguments.begin(), {places, runs});
  queue.launch(kLocateKernel, queue.groups_for(runs, kLocateKernel), arguments);
  rank({.x = places, .size = runs, .k = runs, .indices = order}, queue, kMergeKernel);
  arguments = {places,  order,   updates,
               y,       y.dtype, element_size(y.dtype),
               combine, runs,    updates.size / runs};
  queue.launch(kScatterKernel, queue.groups_for(updates.size, kScatterKernel), arguments);
}

Plan plan(const ScatterElements& op, DType /*dtype*/) {
  return {scatter_sources(), [op](KernelCall& call, Queue& queue) {
            scatter(op.combine, call, queue, element_walk(call, op.axis), call.input(1).size,
                    op.axis, 1);
          }};
}

Plan plan(const ScatterNd& op, DType /*dtype*/) {
  return {scatter_sources(), [op](KernelCall& call, Queue& queue) {
            const TensorView indices = call.input(1);
            const int64_t depth = indices.dim(-1);
            const int64_t runs = indices.size_between(0, indices.rank() - 1);
            const Walk walk(three(1, runs, 1), {three(0, 0, 0), three(0, depth, 0)});
            scatter(op.combine, call, queue, walk, runs, 0, depth);
          }};
}

}  // namespace

PlanList scatter_plans() {
  return {plan_entry<ScatterElements, plan>(), plan_entry<ScatterNd, plan>()};
}

}  // namespace kiln::gpu
