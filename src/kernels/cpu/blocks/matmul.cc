#include "kernels/cpu/blocks/matmul.h"

#include <algorithm>
#include <utility>

#include "kernels/cpu/blocks/microkernel.h"
#include "kernels/cpu/nn/elementwise.h"
#include "kernels/cpu/simd/amx.h"

namespace kiln::cpu {

BlockGrid split_block_gemm(const GemmShape& shape, int64_t num_threads) {
  /// Of a tile's rounded rows, which are read again for each panel.
  constexpr int64_t kTileBytes = 256 * 1024;
  /// A worker takes its own parts in order, so that it reads one run of weights. Small parts let it
  /// take over the end of a slower worker's run.
  constexpr int64_t kPartWeights = 64 * 1024;
  const int64_t depth = std::max<int64_t>(shape.k, 1);
  const int64_t tile_rows = std::clamp<int64_t>(kTileBytes / depth, 16, kBlockTileRows);
  int64_t row_parts = ceil_div(shape.m, tile_rows);
  if (row_parts >= num_threads) row_parts = std::min(round_up(row_parts, num_threads), shape.m);
  const int64_t grain = shape.m > 1 ? 2 * kPanelWidth : kPanelWidth;
  const int64_t column_parts =
      num_threads == 1 ? 1
                       : std::min(round_up(ceil_div(shape.n * depth, kPartWeights), num_threads),
                                  ceil_div(shape.n, grain));
  return {{shape.m, 1, row_parts}, {shape.n, grain, column_parts}, 1, num_threads};
}

void block_matmul(const Matmul& gemm, const BlockWeights& weights, Workspace& workspace) {
  const bool is_narrow = weights.input_limit <= kNibbleLimit && !weights.packing.has_zero_points;
  block_matmul(
      gemm, weights,
      block_gemm_kernel(
          is_narrow ? ActivationType::kNarrowBlocks : ActivationType::kInt8Blocks,
          weights.packing.bits == 4 ? WeightLayout::kNibbleBlocks : WeightLayout::kByteBlocks,
          {gemm.m, gemm.n, gemm.k}),
      workspace);
}

void block_matmul(const Matmul& gemm, const BlockWeights& weights, const GemmKernel& kernel,
                  Workspace& workspace) {
  if (gemm.m == 0 || gemm.n == 0) return;
  const BlockPacking& packing = weights.packing;
  // Even one row takes as long as its weights take to arrive.
  const double cost = static_cast<double>(std::max<int64_t>(gemm.m, 3)) * gemm.n * gemm.k;
  const BlockGrid grid =
      kernel.split({gemm.m, gemm.n, gemm.k}, useful_workers(cost, workspace.workers()));
  const BlockLayout layout(packing, gemm.k);
  const ActivationRounding rounding{weights.input_limit,
                                    packing.has_zero_points ? 1 : 1 << (packing.bits - 1)};
  const auto tiles = workspace.scratch_per_worker<RoundedBlock>(
      grid.row_split.largest() * layout.blocks + kMatrixRows);
  const auto first_rows = workspace.scratch_per_worker<int64_t>(1);
  for (int worker = 0; worker < workspace.workers(); ++worker) *first_rows[worker] = -1;

  // Threads that share rows each round them, which is quicker than waiting for one to do it.
  for_each_block(grid, workspace, [&](int64_t, int64_t block, int worker) {
    const IndexRange rows = grid.rows(block), columns = grid.columns(block);
    if (std::exchange(*first_rows[worker], rows.begin) != rows.begin) {
      for (int64_t row = 0; row < rows.size(); ++row) {
        round_to_blocks(gemm.a + (rows.begin + row) * gemm.a_stride, gemm.k, rounding,
                        tiles[worker] + row, rows.size());
      }
      if (kernel.prepare_blocks) kernel.prepare_blocks(tiles[worker], rows.size() * layout.blocks);
    }
    float* c = gemm.c + rows.begin * gemm.c_stride + columns.begin;
    kernel.multiply_blocks({.rows = rows.size(),
                            .columns = columns.size(),
                            .k = gemm.k,
                            .a = tiles[worker],
                            .packing = packing,
                            .b = weights.packed + columns.begin / kPanelWidth * layout.panel_size(),
                            .c = c,
                            .c_stride = gemm.c_stride,
                            .epilogue = gemm.epilogue.at(rows.begin, columns.begin)});
    if (gemm.epilogue.post)
      apply_in_place(*gemm.epilogue.post, c, rows.size(), columns.size(), gemm.c_stride);
  });
}

}  // namespace kiln::cpu
