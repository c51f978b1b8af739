#include "kernels/cpu/distance/distance.h"

#include <algorithm>

#include "common/base/integer.h"
#include "kernels/cpu/distance/loops.h"
#include "kernels/cpu/gemm/matmul.h"

namespace kiln::cpu {
namespace {

// Measured on Skylake-SP.
/// Rows of a that meet the packed rows of b at one time. Tasks are cut at its multiples, so that
/// the number of threads decides no GEMM's height, and so no order of summing.
constexpr int64_t kStepRows = 72;
/// Of b, packed at one time: a fifth of the L2 cache.
constexpr int64_t kPackedRowElements = 52 * 1024;
/// With fewer rows on either side, tiles would be mostly padding.
constexpr int64_t kMinTiledRows = 5;
constexpr int64_t kTasksPerWorker = 4;

/// Cuts the result into blocks, by columns first, since that repeats no packing.
class DistanceGrid {
 public:
  DistanceGrid(const RowPairs& pairs, int64_t num_threads) : m_(pairs.m), n_(pairs.n) {
    const int64_t wanted = num_threads == 1 ? 1 : kTasksPerWorker * num_threads;
    const int64_t fitting = kPackedRowElements / pairs.k / kStrip * kStrip;
    width_ = std::clamp(std::min(fitting, round_up(ceil_div(n_, wanted), kStrip)), kStrip,
                        kMaxPackedColumns);
    column_parts_ = ceil_div(n_, width_);
    row_parts_ = std::min(ceil_div(wanted, column_parts_), ceil_div(m_, kStepRows));
  }

  int64_t count() const { return row_parts_ * column_parts_; }
  int64_t width() const { return width_; }

  IndexRange rows(int64_t task) const {
    const IndexRange steps = even_share(ceil_div(m_, kStepRows), row_parts_, task % row_parts_);
    return {steps.begin * kStepRows, std::min(steps.end * kStepRows, m_)};
  }
  IndexRange columns(int64_t task) const {
    const int64_t begin = task / row_parts_ * width_;
    return {begin, std::min(begin + width_, n_)};
  }

 private:
  static constexpr int64_t kStrip = 4 * kPanelWidth;

  int64_t m_;
  int64_t n_;
  int64_t width_;
  int64_t row_parts_;
  int64_t column_parts_;
};

/// Calls `body(block, d, worker)` for each block, where `d` is the block's corner of the result.
using BlockBody = FunctionRef<void(const RowPairs& block, float* d, int worker)>;

void measure_by_gemm(const RowPairs& pairs, int64_t width,
                     FunctionRef<void(BlockBody)> for_each_block, Workspace& workspace) {
  const DistanceLoops& loops = distance_loops();
  const int64_t k = pairs.k;
  float* center = workspace.scratch<float>(k);
  loops.find_center(pairs.n, k, pairs.b, center);
  const auto packed = workspace.scratch_per_worker<float>(packed_matrix_size(k, width));
  const auto moved = workspace.scratch_per_worker<float>(kPanelWidth * k);
  float* moved_a = workspace.scratch<float>(pairs.m * k);
  float* a_lengths = workspace.scratch<float>(pairs.m);
  workspace.parallel_ranges(pairs.m, kStepRows, [&](int64_t begin, int64_t end, int /*worker*/) {
    loops.move_rows(end - begin, k, pairs.a + begin * k, center, moved_a + begin * k,
                    a_lengths + begin);
  });

  for_each_block([&](const RowPairs& block, float* d, int worker) {
    float b_lengths[kMaxPackedColumns];
    for (int64_t j = 0; j < block.n; j += kPanelWidth) {
      const int64_t count = std::min(kPanelWidth, block.n - j);
      loops.move_rows(count, k, block.b + j * k, center, moved[worker], b_lengths + j);
      pack_matrix(k, count, moved[worker], {1, k}, packed[worker] + j * k);
    }
    for (int64_t i = 0; i < block.m; i += kStepRows) {
      const RowPairs step = block_of(block, {i, std::min(i + kStepRows, block.m)}, {0, block.n});
      const int64_t row = (step.a - pairs.a) / k;
      // The GEMM waits for no store, so it is what brings the result into the cache.
      float* corner = d + i * pairs.n;
      matmul_serial({step.m, step.n, k, moved_a + row * k, k, packed[worker], corner, pairs.n, {}});
      loops.finish_products(step, {a_lengths + row, b_lengths}, corner, pairs.n);
    }
  });
}

}  // namespace

void distances(const RowPairs& pairs, float* d, Workspace& workspace) {
  const int64_t m = pairs.m, n = pairs.n, k = pairs.k;
  if (m == 0 || n == 0 || k == 0) return void(std::fill_n(d, m * n, 0.0f));
  const Workspace::Scope scope(workspace);
  const DistanceLoops& loops = distance_loops();
  const int64_t num_threads = useful_workers(2.0 * m * n * k, workspace.workers());
  const DistanceGrid grid(pairs, num_threads);
  const auto for_each_block = [&](BlockBody body) {
    run_tasks(grid.count(), num_threads > 1, workspace, [&](int64_t task, int worker) {
      const IndexRange rows = grid.rows(task);
      const IndexRange columns = grid.columns(task);
      body(block_of(pairs, rows, columns), d + rows.begin * pairs.n + columns.begin, worker);
    });
  };

  if (suits_gemm(pairs)) return measure_by_gemm(pairs, grid.width(), for_each_block, workspace);
  if (std::min(m, n) < kMinTiledRows) {
    return for_each_block([&](const RowPairs& block, float* corner, int /*worker*/) {
      loops.measure_pairs(block, corner, pairs.n);
    });
  }
  const auto packed = workspace.scratch_per_worker<float>(packed_matrix_size(k, grid.width()));
  const auto measure = loops.suits_maxima(pairs) ? loops.measure_by_maxima : loops.measure_tiles;
  for_each_block([&](const RowPairs& block, float* corner, int worker) {
    pack_matrix(block.k, block.n, block.b, {1, block.k}, packed[worker]);
    measure(block, packed[worker], corner, pairs.n);
  });
}

}  // namespace kiln::cpu
