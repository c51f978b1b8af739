#include "kernels/cpu/gemm/block_multiplier.h"

#include <algorithm>

#include "kernels/cpu/nn/elementwise.h"

namespace kiln::cpu {
namespace {

/// Sums that wait to be rounded: few enough to leave the L2 cache to the operands. A micro-kernel
/// that copies its rows for each part takes more. Measured on Zen 5.
constexpr int64_t kWaitingSums = 16 * 1024;
constexpr int64_t kWaitingSumsWithCopies = 128 * 1024;

}  // namespace

BlockMultiplier::BlockMultiplier(const GemmKernel& kernel, const Job& job, Workspace& workspace)
    : kernel_(&kernel), job_(job) {
  const GemmShape& block = job.block;
  if (job.floats_to_round > 0) rounded_ = workspace.scratch_per_worker<Pair>(block.m * block.k);
  if (kernel.copy_rows && !job.is_single_row) {
    copies_ = workspace.scratch_per_worker<float>(block_scratch_size(kernel, block.m, block.k));
  }
  if (!job.rounds_output) return;
  // A block of several passes reads its rows again for each part, so it stays whole.
  const int64_t limit =
      kernel.copy_rows || block.k > kernel.max_depth ? kWaitingSumsWithCopies : kWaitingSums;
  const int64_t strip = 4 * kPanelWidth;
  sums_width_ = std::min(std::max<int64_t>(limit / block.m / strip, 1) * strip, block.n);
  sums_ = workspace.scratch_per_worker<float>(block.m * sums_width_);
}

void BlockMultiplier::multiply(GemmBlock block, int worker) const {
  block.kernel = kernel_;
  block.scratch = copies_[worker];
  if (job_.floats_to_round > 0) {
    const int64_t pairs = pair_count(job_.floats_to_round);
    round_to_pairs(block.rows, job_.floats_to_round, block.a.data, block.a.stride, rounded_[worker],
                   pairs);
    block.a = {.data = rounded_[worker], .stride = pairs, .depth = pairs};
  }
  if (!job_.rounds_output) return sum(block);

  const int64_t depth = block.a.segments * block.a.depth;
  GemmBlock part = block;
  part.c = sums_[worker];
  for (int64_t column = 0; column < block.columns; column += part.columns) {
    part.columns = part.c_stride = std::min(sums_width_, block.columns - column);
    part.packed_b = block.packed_b + column * depth;
    part.epilogue = block.epilogue.at(0, column);
    const bool is_last = column + part.columns == block.columns;
    part.prefetch_b = is_last ? block.prefetch_b : part.packed_b + part.columns * depth;
    sum(part);
    round_to_pairs(part.rows, part.columns, part.c, part.c_stride, block.c + column / 2,
                   block.c_stride);
  }
}

void BlockMultiplier::multiply(GemmBlock block, std::span<const IndexRange> runs,
                               int worker) const {
  block.kernel = kernel_;
  block.scratch = copies_[worker];
  multiply_segments(block, runs);
}

void BlockMultiplier::sum(const GemmBlock& block) const {
  if (!job_.is_single_row) return multiply_block(block);
  kernel_->multiply_row({.rows = 1,
                         .columns = block.columns,
                         .a = block.a,
                         .b = block.packed_b,
                         .panel_stride = block.a.depth * kPanelWidth,
                         .c = block.c,
                         .epilogue = block.epilogue});
  if (block.epilogue.post) {
    apply_in_place(*block.epilogue.post, block.c, 1, block.columns, block.columns);
  }
}

}  // namespace kiln::cpu
