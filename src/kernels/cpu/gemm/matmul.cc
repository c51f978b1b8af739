#include "kernels/cpu/gemm/matmul.h"

#include <algorithm>

#include "common/base/integer.h"
#include "kernels/cpu/gemm/block_multiplier.h"
#include "kernels/cpu/nn/transpose.h"

namespace kiln::cpu {
namespace {

/// A single row waits on its loads: a weight costs as much as this many multiply-adds of a tile.
constexpr int64_t kRowCostPerWeight = 4;

/// In the elements of the packed matrix.
GemmShape shape_of(const Matmul& gemm) {
  return {gemm.m, gemm.n, gemm.in_bfloat16 ? pair_count(gemm.k) : gemm.k};
}

/// For blocks of up to so many rows and columns.
BlockMultiplier multiplier_for(const Matmul& gemm, const GemmKernel& kernel, int64_t rows,
                               int64_t columns, Workspace& workspace) {
  const bool rounds_a = gemm.in_bfloat16 && !gemm.a_is_paired;
  return {kernel,
          {{rows, columns, shape_of(gemm).k}, rounds_a ? gemm.k : 0, gemm.c_is_paired, gemm.m == 1},
          workspace};
}

/// `columns` starts at a panel.
GemmBlock block_of(const Matmul& gemm, IndexRange rows, IndexRange columns) {
  const int64_t depth = shape_of(gemm).k;
  return {
      .rows = rows.size(),
      .columns = columns.size(),
      .a = {.data = gemm.a + rows.begin * gemm.a_stride, .stride = gemm.a_stride, .depth = depth},
      .packed_b = gemm.packed_b + columns.begin * depth,
      .c = gemm.c + rows.begin * gemm.c_stride + columns.begin / (gemm.c_is_paired ? 2 : 1),
      .c_stride = gemm.c_stride,
      .epilogue = gemm.epilogue.at(rows.begin, columns.begin)};
}

GemmBlock block_of(const Matmul& gemm, const BlockGrid& grid, int64_t index) {
  GemmBlock block = block_of(gemm, grid.rows(index), grid.columns(index));
  block.prefetch_b = upcoming_weights(grid, index, block.a.depth, gemm.packed_b);
  return block;
}

void multiply_serially(const Matmul& gemm, const BlockMultiplier& multiplier, int worker) {
  if (gemm.m == 1) return multiplier.multiply(block_of(gemm, {0, 1}, {0, gemm.n}), worker);
  const BlockGrid grid = multiplier.kernel().split(shape_of(gemm), 1);
  for (int64_t index = 0; index < grid.count(); ++index) {
    multiplier.multiply(block_of(gemm, grid, index), worker);
  }
}

/// Of the right operand, packed at one time: few enough to stay in the L2 cache of Skylake-SP.
constexpr int64_t kPackedElements = 64 * 1024;
/// Rows that are enough to repay the packing of their own copy of the right operand.
constexpr int64_t kRowsPerPacking = 48;

/// Makes the rows of a matrix contiguous.
void gather_rows(int64_t rows, int64_t columns, const float* from, MatrixStrides strides,
                 float* to) {
  if (strides.row == 1) return transpose_matrix(columns, rows, from, strides.column, to, columns);
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j) *to++ = from[i * strides.row + j * strides.column];
  }
}

}  // namespace

void matmul_serial(const Matmul& gemm) {
  if (gemm.m == 0 || gemm.n == 0) return;
  multiply_serially(gemm, BlockMultiplier(gemm.m == 1), 0);
}

void matmul(const Matmul& gemm, Workspace& workspace) {
  if (gemm.m == 0 || gemm.n == 0) return;
  const GemmShape shape = shape_of(gemm);
  const GemmKernel& kernel = real_gemm_kernel(gemm.in_bfloat16, shape);
  const double cost = static_cast<double>(std::max(shape.m, kRowCostPerWeight)) * shape.n * shape.k;
  const int workers = useful_workers(cost, workspace.workers()) == 1 ? 1 : workspace.workers();
  if (gemm.m == 1) {
    const BlockMultiplier multiplier = multiplier_for(gemm, kernel, 1, gemm.n, workspace);
    if (workers == 1) return multiply_serially(gemm, multiplier, 0);
    return workspace.parallel_ranges(
        gemm.n, kernel.panels * kPanelWidth, [&](int64_t begin, int64_t end, int worker) {
          multiplier.multiply(block_of(gemm, {0, 1}, {begin, end}), worker);
        });
  }
  const BlockGrid grid = kernel.split(shape, workers);
  const BlockMultiplier multiplier = multiplier_for(gemm, kernel, grid.row_split.largest(),
                                                    grid.column_split.largest(), workspace);
  for_each_block(grid, workspace, [&](int64_t, int64_t block, int worker) {
    multiplier.multiply(block_of(gemm, grid, block), worker);
  });
}

void batched_matmul(const BatchedMatmul& gemms,
                    FunctionRef<BatchedMatmul::Operands(int64_t index)> locate,
                    Workspace& workspace) {
  const int64_t count = gemms.count, m = gemms.m, n = gemms.n, k = gemms.k;
  const MatrixStrides a_strides = gemms.a_strides, b_strides = gemms.b_strides;
  if (count == 0 || m == 0 || n == 0) return;
  const double cost = static_cast<double>(count) * std::max<int64_t>(m, kPanelWidth) * n * k;
  const int64_t num_threads = useful_workers(cost, workspace.workers());

  // A task takes some rows and columns of one GEMM. Cutting the columns repeats no packing.
  const int64_t strip_width = float_gemm_kernel().panels * kPanelWidth;
  const int64_t strips = ceil_div(n, strip_width);
  const bool gathers = a_strides.column != 1 && k > 1;
  // Where only rows can be cut, each further part packs the whole right operand again.
  const int64_t wanted =
      count % num_threads == 0
          ? 1
          : ceil_div(gathers && count == 1 ? num_threads : 4 * num_threads, count);
  const int64_t column_parts = std::min(gathers ? 1 : wanted, strips);
  int64_t row_parts = std::min(ceil_div(wanted, column_parts), ceil_div(m, kRowsPerPacking));
  if (gathers) {
    row_parts =
        std::max(row_parts, ceil_div(m, std::max(2 * kPackedElements / k, kRowsPerPacking)));
  }
  const int64_t width =
      std::clamp<int64_t>(kPackedElements / strip_width / std::max<int64_t>(k, 1), 1, strips) *
      strip_width;
  const auto packed = workspace.scratch_per_worker<float>(packed_matrix_size(k, width));
  const auto gathered =
      workspace.scratch_per_worker<float>(gathers ? ceil_div(m, row_parts) * k : 0);
  const Matmul each = {.m = m, .n = n, .k = k, .in_bfloat16 = gemms.in_bfloat16};
  const BlockMultiplier multiplier =
      multiplier_for(each, real_gemm_kernel(each.in_bfloat16, shape_of(each)),
                     ceil_div(m, row_parts), width, workspace);
  const auto pack = gemms.in_bfloat16 ? pack_paired_matrix : pack_matrix;

  const auto run_task = [&](int64_t task, int worker) {
    const BatchedMatmul::Operands operands = locate(task / (row_parts * column_parts));
    const IndexRange rows = even_share(m, row_parts, task / column_parts % row_parts);
    const IndexRange own_strips = even_share(strips, column_parts, task % column_parts);
    const int64_t end = std::min(own_strips.end * strip_width, n);
    Epilogue whole = gemms.epilogue;
    if (operands.residual) whole.residual = operands.residual;

    Matmul part = {.m = rows.size(),
                   .k = k,
                   .a = operands.a + rows.begin * a_strides.row,
                   .a_stride = a_strides.row,
                   .packed_b = packed[worker],
                   .c_stride = gemms.c_stride,
                   .in_bfloat16 = gemms.in_bfloat16};
    if (gathers) {
      gather_rows(part.m, k, part.a, a_strides, gathered[worker]);
      part.a = gathered[worker];
      part.a_stride = k;
    }
    for (int64_t column = own_strips.begin * strip_width; column < end; column += width) {
      part.n = std::min(width, end - column);
      part.c = operands.c + rows.begin * part.c_stride + column;
      part.epilogue = whole.at(rows.begin, column);
      pack(k, part.n, operands.b + column * b_strides.column, b_strides, packed[worker]);
      multiply_serially(part, multiplier, worker);
    }
  };
  run_tasks(count * row_parts * column_parts, num_threads > 1, workspace, run_task);
}

}  // namespace kiln::cpu
