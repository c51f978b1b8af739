#pragma once

#include <cstdint>

#include "common/base/workspace.h"
#include "kernels/cpu/gemm/epilogue.h"
#include "kernels/cpu/gemm/microkernel.h"

// How a GEMM is cut: into parts for threads, and each part into strips that suit the caches.

namespace kiln::cpu {

/// Weights this small stay in the cache from one block to the next.
inline constexpr int64_t kResidentWeights = 64 * 1024;
/// More blocks than workers, so that one that was held up can be relieved.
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
int64_t useful_workers(double multiply_adds, int workers);

/// Like `Workspace::parallel_for`, but stays on the calling thread unless `in_parallel`.
inline void run_tasks(int64_t count, bool in_parallel, Workspace& workspace,
                      ThreadPool::Task task) {
  if (in_parallel) return workspace.parallel_for(count, task);
  for (int64_t index = 0; index < count; ++index) task(index, 0);
}

/// A GEMM with few enough rows that they stay in the cache while the weights stream by.
struct GemmBlock {
  int64_t rows = 0;
  int64_t columns = 0;
  LeftOperand a;
  const float* packed_b = nullptr;
  float* c = nullptr;
  int64_t c_stride = 0;
  Epilogue epilogue;

  /// The packed matrix of the same depth that this thread is likely to need next, if any.
  const float* upcoming = nullptr;
};

/// The order of each sum depends only on the block's segments and depth.
void multiply_block(const GemmBlock& block);

/// Cuts the output of an m x n x k GEMM into blocks.
class BlockGrid {
 public:
  BlockGrid(int64_t m, int64_t n, int64_t k, int workers);

  int64_t count() const { return row_parts_ * column_parts_; }
  int64_t max_rows() const;

  IndexRange rows(int64_t index) const;
  /// Starts at a panel.
  IndexRange columns(int64_t index) const;
  /// The weights that a thread is likely to need after this block, or null if it has them already.
  const float* upcoming(int64_t index, const float* packed_b) const;

 private:
  int64_t m_;
  int64_t n_;
  int64_t k_;
  int64_t row_parts_ = 1;
  int64_t column_parts_ = 1;
  int64_t column_grain_;
  int64_t num_threads_;
};

}  // namespace kiln::cpu
