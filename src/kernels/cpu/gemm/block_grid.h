#pragma once

#include <algorithm>
#include <cstdint>

#include "common/base/integer.h"
#include "common/base/workspace.h"
#include "kernels/cpu/gemm/packing.h"

// The driver of packed matmuls and direct convolutions: threads take blocks of the output.

namespace kiln::cpu {

/// More blocks than workers, for load balancing.
inline constexpr int64_t kBlocksPerWorker = 4;

/// The indices in [begin, end).
struct IndexRange {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};

/// Share number `index`, when [0, total) is cut into `shares` of nearly equal size.
inline IndexRange even_share(int64_t total, int64_t shares, int64_t index) {
  if (shares == 1) return {0, total};
  return {total * index / shares, total * (index + 1) / shares};
}

/// How many of `workers` a job of so many multiply-adds is worth.
inline int64_t useful_workers(double multiply_adds, int workers) {
  // About two microseconds of work on Skylake-SP.
  constexpr double kMultiplyAddsPerWorker = 100'000;
  return static_cast<int64_t>(
      std::clamp<double>(multiply_adds / kMultiplyAddsPerWorker, 1, workers));
}

/// Like `Workspace::parallel_for`, but stays on the calling thread unless `in_parallel`.
inline void run_tasks(int64_t count, bool in_parallel, Workspace& workspace,
                      ThreadPool::Task task) {
  if (in_parallel) return workspace.parallel_for(count, task);
  for (int64_t index = 0; index < count; ++index) task(index, 0);
}

/// `groups` GEMMs, each of an m x k matrix by a k x n one.
struct GemmShape {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  int64_t groups = 1;
  /// In a convolution, how many rows of the left operand share each input pixel.
  int64_t taps = 1;
};

/// One axis of the output, cut into nearly equal parts at multiples of `grain`.
struct AxisSplit {
  int64_t size = 0;
  int64_t grain = 1;
  int64_t parts = 1;

  int64_t largest() const { return ceil_div(ceil_div(size, grain), parts) * grain; }

  IndexRange part(int64_t index) const {
    if (parts == 1) return {0, size};
    const IndexRange grains = even_share(ceil_div(size, grain), parts, index);
    return {grains.begin * grain, std::min(grains.end * grain, size)};
  }
};

/// How the output of each group is cut into blocks.
struct BlockGrid {
  AxisSplit row_split;
  /// Its grain is a multiple of `kPanelWidth`.
  AxisSplit column_split;
  int64_t groups = 1;
  int64_t num_threads = 1;
  /// Whether successive blocks share their columns, and so their weights. Otherwise they share
  /// rows.
  bool is_column_major = false;

  int64_t count() const { return row_split.parts * column_split.parts; }

  IndexRange rows(int64_t block) const {
    return row_split.part(is_column_major ? block % row_split.parts : block / column_split.parts);
  }

  IndexRange columns(int64_t block) const {
    return column_split.part(is_column_major ? block / row_split.parts
                                             : block % column_split.parts);
  }
};

/// Calls `multiply(group, block, worker)` for every block of every group.
template <class Multiply>
void for_each_block(const BlockGrid& grid, Workspace& workspace, const Multiply& multiply) {
  // Groups vary fastest, since neighboring ones share cache lines of the input and the output.
  run_tasks(
      grid.count() * grid.groups, grid.num_threads > 1, workspace,
      [&](int64_t task, int worker) { multiply(task % grid.groups, task / grid.groups, worker); });
}

}  // namespace kiln::cpu
