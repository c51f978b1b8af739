#include <algorithm>

#include "kernels/gpu/program.h"
#include "kernels/gpu/tiles.h"

namespace kiln::gpu {
namespace {

constexpr std::string_view kMatMul = R"(
KERNEL(matmul)(BUFFER(a), BUFFER(b), Operand rows, Operand columns, int depth, Axes batch,
               Axes a_strides, Axes b_strides, EPILOGUE) {
  INPUT(stored, a); INPUT(stored, b);
  SHARED float left[SIDE * PITCH];
  SHARED float right[SIDE * PITCH];
  const Tile tile = find_tile(rows.count, columns.count);
  const Axes at = position_of(tile.matrix, batch);
  a += offset_of(at, a_strides);
  b += offset_of(at, b_strides);

  DECLARE_SUMS;
  FOR_EACH_STRIP(k, depth) {
    stage(left, a, rows, tile.row, k, depth);
    stage(right, b, columns, tile.column, k, depth);
    SYNC();
    ADD_STRIPS(left, right, k);
    SYNC();
  }

  FOR_EACH_RESULT(r, c) {
    const int row = tile.row + ROW(r);
    const int column = tile.column + COLUMN(c);
    if (row < rows.count && column < columns.count) {
      FINISH((tile.matrix * rows.count + row) * columns.count + column, column, SUM(r, c));
    }
  }
}
)";

void matmul(const GpuMatMul& op, const KernelCall& call, Queue& queue) {
  const BoundView a(op.a, call, 0);
  const BoundView b(op.b, call, 1);
  const size_t row = a.shape.size() - 2;
  const size_t column = row + 1;
  Extents batch;
  for (size_t axis = 0; axis < row; ++axis) batch.push_back(std::max(a.shape[axis], b.shape[axis]));
  const Walk walk(batch, {a.strides, b.strides});
  launch_with_epilogue(
      op.epilogue, call, queue, product(batch) * tile_count(queue, a.shape[row], b.shape[column]),
      {Address{a.first}, Address{b.first}, operand(a.shape[row], a.strides[row], a.strides[column]),
       operand(b.shape[column], b.strides[column], b.strides[row]), a.shape[column], walk.shape,
       walk.strides[0], walk.strides[1]});
}

Plan plan(const GpuMatMul& op, DType dtype) {
  return {
      {Source("matmul", {storage(dtype), tile_functions(), print_epilogue(op.epilogue), kMatMul})},
      [op](KernelCall& call, Queue& queue) { matmul(op, call, queue); }};
}

}  // namespace

PlanList matmul_plans() { return {plan_entry<GpuMatMul, plan>()}; }

}  // namespace kiln::gpu
