#include "common/op_defs/distance.h"

#include "kernels/gpu/plan.h"
#include "kernels/gpu/tiles.h"

// Tiled as matmuls are, with another term in the sum. The pairs' differences never reach memory.

namespace kiln::gpu {
namespace {

constexpr std::string_view kDistance = R"(
KERNEL(distance)(BUFFER(a), BUFFER(b), BUFFER(y), Operand rows, Operand columns, int depth,
                 int takes_root) {
  INPUT(stored, a); INPUT(stored, b); OUTPUT(stored, y);
  SHARED float left[SIDE * PITCH];
  SHARED float right[SIDE * PITCH];
  const Tile tile = find_tile(rows.count, columns.count);

  float sums[SPAN][SPAN];
  FOR_EACH_RESULT(r, c) sums[r][c] = 0.0f;
  FOR_EACH_STRIP(first, depth) {
    stage(left, a, rows, tile.row, first, depth);
    stage(right, b, columns, tile.column, first, depth);
    SYNC();
    UNROLL for (int k = 0; k < SIDE; ++k) {
      FOR_EACH_RESULT(r, c) {
        const float difference = left[k * PITCH + ROW(r)] - right[k * PITCH + COLUMN(c)];
        sums[r][c] += IS_L1 ? fabs(difference) : difference * difference;
      }
    }
    SYNC();
  }

  FOR_EACH_RESULT(r, c) {
    const int row = tile.row + ROW(r);
    const int column = tile.column + COLUMN(c);
    if (row < rows.count && column < columns.count) {
      store(y, row * columns.count + column, takes_root ? sqrt(sums[r][c]) : sums[r][c]);
    }
  }
}
)";

// The gradient of `own`, whose rows each meet all `depth` rows of `other`. `g` and `d` are laid out
// by `rows`. Every term is odd in the difference, so one kernel serves both operands.
constexpr std::string_view kDistanceGrad = R"(
KERNEL(distance_grad)(BUFFER(g), BUFFER(d), BUFFER(own), BUFFER(other), BUFFER(y), Operand rows,
                      Operand columns, int depth, float factor) {
  INPUT(stored, g); INPUT(stored, d); INPUT(stored, own); INPUT(stored, other); OUTPUT(stored, y);
  SHARED float weights[SIDE * PITCH];
  SHARED float distances[SIDE * PITCH];
  SHARED float others[SIDE * PITCH];
  const Tile tile = find_tile(rows.count, columns.count);

  float values[SPAN][SPAN];
  float sums[SPAN][SPAN];
  FOR_EACH_RESULT(r, c) {
    const int row = min(tile.row + ROW(r), rows.count - 1);
    const int column = min(tile.column + COLUMN(c), columns.count - 1);
    values[r][c] = load(own, row * columns.count + column);
    sums[r][c] = 0.0f;
  }
  FOR_EACH_STRIP(first, depth) {
    stage(weights, g, rows, tile.row, first, depth);
    stage(others, other, columns, tile.column, first, depth);
    if (d_memory) stage(distances, d, rows, tile.row, first, depth);
    SYNC();
    if (d_memory) {
      UNROLL for (int r = 0; r < SPAN; ++r) {
        const int i = THREAD % SIDE * PITCH + STAGED_ROW(r);
        weights[i] = distances[i] == 0.0f ? 0.0f : weights[i] / distances[i];
      }
    }
    SYNC();
    for (int k = 0; k < min(SIDE, depth - first); ++k) {
      FOR_EACH_RESULT(r, c) {
        const float difference = values[r][c] - others[k * PITCH + COLUMN(c)];
        const float direction = difference > 0.0f ? 1.0f : difference < 0.0f ? -1.0f : 0.0f;
        sums[r][c] += weights[k * PITCH + ROW(r)] * (IS_L1 ? direction : difference);
      }
    }
    SYNC();
  }

  FOR_EACH_RESULT(r, c) {
    const int row = tile.row + ROW(r);
    const int column = tile.column + COLUMN(c);
    if (row < rows.count && column < columns.count) {
      store(y, row * columns.count + column, factor * sums[r][c]);
    }
  }
}
)";

Source distance_source(std::string_view name, Metric metric, DType dtype, std::string_view kernel) {
  return {
      name,
      {storage(dtype), tile_functions(), define("IS_L1", metric == Metric::kL1 ? 1 : 0), kernel}};
}

Plan plan(const Distance& op, DType dtype) {
  return {{distance_source("distance", op.metric, dtype, kDistance)},
          [op](KernelCall& call, Queue& queue) {
            const TensorView y = call.output(0);
            const int64_t depth = call.input(0).dim(1);
            queue.launch(tile_count(queue, y.dim(0), y.dim(1)),
                         {call.input(0), call.input(1), y, operand(y.dim(0), depth, 1),
                          operand(y.dim(1), depth, 1), depth, op.metric == Metric::kL2});
          }};
}

void distance_grad(Metric metric, const KernelCall& call, Queue& queue) {
  const TensorView g = call.input(0);
  const Address d = metric == Metric::kL2 ? optional_input(call, 3) : Address();
  const std::array<int64_t, 2> strides = {g.dim(1), 1};
  for (const int side : {0, 1}) {
    const TensorView y = call.output(side);
    const int64_t width = y.dim(1);
    queue.launch(tile_count(queue, y.dim(0), width),
                 {g, d, call.input(1 + side), call.input(2 - side), y,
                  operand(y.dim(0), strides[side], strides[1 - side]), operand(width, 1, width),
                  g.dim(1 - side), metric == Metric::kSquaredL2 ? 2.0F : 1.0F});
  }
}

Plan plan(const DistanceGrad& op, DType dtype) {
  return {{distance_source("distance_grad", op.metric, dtype, kDistanceGrad)},
          [op](KernelCall& call, Queue& queue) { distance_grad(op.metric, call, queue); }};
}

}  // namespace

PlanList distance_plans() {
  return {plan_entry<Distance, plan>(), plan_entry<DistanceGrad, plan>()};
}

}  // namespace kiln::gpu
