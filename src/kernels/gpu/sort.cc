#include "kernels/gpu/sort.h"

#include <algorithm>

#include "common/op_defs/index.h"

// A merge sort of indices, in which each run keeps only its best k. In one pass, every index has a
// thread, which finds its new place by a binary search of the neighboring run.

namespace kiln::gpu {
namespace {

constexpr std::string_view kMerge = R"(
// NaN is the largest.
FUNCTION bool is_less(number a, number b) { return a < b || (a == a && b != b); }

// Runs of `width` indices in `from` become runs of twice that in `to`, or else the result in y.
KERNEL(merge)(BUFFER(x), BUFFER(from), BUFFER(to), BUFFER(y), int count, int size, int inner,
              int width, int k, int largest) {
  INPUT(stored, x); INPUT(int, from); OUTPUT(int, to); OUTPUT(i64, y);
  if (ELEMENT >= count) return;
  const int kept = min(width, k);
  const int runs = (size - 1) / width + 1;
  const int line = ELEMENT / kept / runs;
  const int run = ELEMENT / kept % runs;
  const int rank = ELEMENT % kept;
  const int own = run * width;
  if (rank >= size - own) return;
  x += line / inner * size * inner + line % inner;
  const int index = width == 1 ? own : from[line * size + own + rank];
  const number value = load(x, index * inner);

  const int other = (run ^ 1) < runs ? (run ^ 1) * width : size;
  int low = 0;
  for (int high = min(kept, size - other); low < high;) {
    const int middle = low + (high - low) / 2;
    const int rival = width == 1 ? other : from[line * size + other + middle];
    const number theirs = load(x, rival * inner);
    const bool is_ahead =
        is_less(theirs, value) ? !largest : is_less(value, theirs) ? largest != 0 : rival < index;
    if (is_ahead) low = middle + 1; else high = middle;
  }
  const int place = rank + low;
  if (place >= k) return;
  if (y_memory) y[(line / inner * k + place) * inner + line % inner] = index;
  else to[line * size + min(own, other) + place] = index;
}
)";

Plan plan(const TopK& op, DType dtype) {
  return {{merge_source(dtype)}, [op](KernelCall& call, Queue& queue) {
            const TensorView x = call.input(0);
            const TensorView y = call.output(0);
            rank({{x.data},
                  x.size_between(0, op.axis),
                  x.dim(op.axis),
                  x.size_between(op.axis + 1, x.rank()),
                  y.dim(op.axis),
                  op.largest,
                  {y.data}},
                 queue, 0);
          }};
}

}  // namespace

Source merge_source(DType dtype) { return {"merge", {storage(dtype), kMerge}}; }

void rank(const Ranking& ranking, Queue& queue, int kernel) {
  const auto& [x, outer, size, inner, k, largest, indices] = ranking;
  const size_t bytes = outer * size * inner * sizeof(int32_t);
  Address from = queue.scratch(bytes), to = queue.scratch(bytes);
  for (int64_t width = 1;; width *= 2, std::swap(from, to)) {
    const bool is_last = 2 * width >= size;
    const int64_t count = outer * inner * ceil_div(size, width) * std::min(width, k);
    const Argument arguments[] = {
        x, from, to, is_last ? indices : Address(), count, size, inner, width, k, largest};
    queue.launch(kernel, queue.groups_for(count, kernel), arguments);
    if (is_last) return;
  }
}

PlanList sort_plans() { return {plan_entry<TopK, plan>()}; }

}  // namespace kiln::gpu
