#include "kernels/cpu/blocks/matmul.h"

#include <algorithm>

#include "kernels/cpu/blocks/microkernel.h"
#include "kernels/cpu/gemm/kernel_table.h"
#include "kernels/cpu/nn/elementwise.h"

namespace kiln::cpu {

BlockGrid split_block_gemm(const GemmShape& shape, int64_t num_threads) {
  /// Of a tile's rounded rows, which are read again for each panel.
  constexpr int64_t kTileBytes = 160 * 1024;
  const int64_t tile_rows =
      std::clamp<int64_t>(kTileBytes / std::max<int64_t>(shape.k, 1), 16, kBlockTileRows);
  int64_t row_parts = ceil_div(shape.m, tile_rows);
  if (row_parts >= num_threads) row_parts = std::min(round_up(row_parts, num_threads), shape.m);
  // One run of weights for each thread is the quickest to read.
  const int64_t column_parts =
      row_parts >= num_threads ? 1 : std::min(num_threads, ceil_div(shape.n, kPanelWidth));
  return {{shape.m, 1, row_parts}, {shape.n, kPanelWidth, column_parts}, 1, num_threads};
}

void block_matmul(const Matmul& gemm, const BlockPacking& packing, const uint8_t* packed,
                  Workspace& workspace) {
  if (gemm.m == 0 || gemm.n == 0) return;
  const GemmShape shape = {gemm.m, gemm.n, gemm.k};
  const WeightLayout weights =
      packing.bits == 4 ? WeightLayout::kNibbleBlocks : WeightLayout::kByteBlocks;
  const GemmKernel& kernel = block_gemm_kernel(weights, shape);
  // Even one row takes as long as its weights take to arrive.
  const double cost = static_cast<double>(std::max<int64_t>(gemm.m, 3)) * gemm.n * gemm.k;
  const BlockGrid grid = kernel.split(shape, useful_workers(cost, workspace.workers()));
  const BlockLayout layout(packing, gemm.k);
  const int32_t zero_point = packing.has_zero_points ? 1 : 1 << (packing.bits - 1);
  const auto tiles =
      workspace.scratch_per_worker<RoundedBlock>(grid.row_split.largest() * layout.blocks);

  // Threads that share rows each round them, which is quicker than waiting for one to do it.
  for_each_block(grid, workspace, [&](int64_t, int64_t block, int worker) {
    const IndexRange rows = grid.rows(block), columns = grid.columns(block);
    for (int64_t row = 0; row < rows.size(); ++row) {
      round_to_blocks(gemm.a + (rows.begin + row) * gemm.a_stride, gemm.k, zero_point,
                      tiles[worker] + row, rows.size());
    }
    float* c = gemm.c + rows.begin * gemm.c_stride + columns.begin;
    kernel.multiply_blocks({.rows = rows.size(),
                            .columns = columns.size(),
                            .k = gemm.k,
                            .a = tiles[worker],
                            .packing = packing,
                            .b = packed + columns.begin / kPanelWidth * layout.panel_size(),
                            .c = c,
                            .c_stride = gemm.c_stride,
                            .epilogue = gemm.epilogue.at(rows.begin, columns.begin)});
    if (gemm.epilogue.post)
      apply_in_place(*gemm.epilogue.post, c, rows.size(), columns.size(), gemm.c_stride);
  });
}

}  // namespace kiln::cpu
