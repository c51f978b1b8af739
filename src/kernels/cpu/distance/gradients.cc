#include <algorithm>
#include <bit>
#include <optional>

#include "common/base/integer.h"
#include "kernels/cpu/distance/distance.h"
#include "kernels/cpu/distance/loops.h"
#include "kernels/cpu/gemm/matmul.h"
#include "kernels/cpu/nn/transpose.h"

// One pass over the pairs gives both gradients, so a task that takes some of the pairs has only a
// partial sum of each. The pairs are cut by their shape alone, and the partial sums are added in a
// fixed order. More threads get more tasks by cutting along k, which splits no sum.

namespace kiln::cpu {
namespace {

constexpr int64_t kMaxRows = GradientBlock::kMaxRows;
constexpr int64_t kMaxColumns = GradientBlock::kMaxColumns;
/// Of the longer side. The shorter has at most a quarter as many, since each costs more memory.
constexpr int64_t kMaxParts = 16;
/// A part with this many rows spends about 2% of its time on its partial sum, on Skylake-SP.
constexpr int64_t kMinPartRows = 384;

int64_t parts_for(int64_t rows, int64_t most) {
  const auto fitting = static_cast<uint64_t>(std::clamp<int64_t>(rows / kMinPartRows, 1, most));
  return static_cast<int64_t>(std::bit_floor(fitting));
}

/// Like `even_share`, but cuts `whole` at multiples of a panel's width from its start.
IndexRange share_of(IndexRange whole, int64_t shares, int64_t index) {
  const IndexRange panels = even_share(ceil_div(whole.size(), kPanelWidth), shares, index);
  return {whole.begin + panels.begin * kPanelWidth,
          std::min(whole.begin + panels.end * kPanelWidth, whole.end)};
}

void for_each_piece(IndexRange whole, int64_t limit, FunctionRef<void(IndexRange)> visit) {
  const int64_t pieces = ceil_div(whole.size(), limit);
  for (int64_t index = 0; index < pieces; ++index) visit(share_of(whole, pieces, index));
}

/// A gradient, as the sum of `count` like matrices, of which it is itself the first.
class PartialSums {
 public:
  PartialSums(float* total, int64_t size, int64_t count, Workspace& workspace)
      : total_(total),
        others_(workspace.scratch<float>(checked_mul(size, count - 1))),
        size_(size),
        count_(count) {}

  float* operator[](int64_t index) const {
    return index == 0 ? total_ : others_ + (index - 1) * size_;
  }

  void add_up(Workspace& workspace) const {
    if (count_ == 1) return;
    workspace.parallel_ranges(size_, 4096, [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t index = 1; index < count_; ++index) {
        const float* part = (*this)[index];
        for (int64_t i = begin; i < end; ++i) total_[i] += part[i];
      }
    });
  }

 private:
  float* total_;
  float* others_;
  int64_t size_;
  int64_t count_;
};

/// With w = g / d and the moved rows a' and b', the far pairs of a block add
///   sum(w, rows) a' - w b'  to da,  and  sum(w, columns) b' - transpose(w) a'  to db.
class GemmForm {
 public:
  GemmForm(const RowPairs& pairs, Workspace& workspace)
      : k_(pairs.k),
        center_(workspace.scratch<float>(k_)),
        packed_a_(workspace.scratch_per_worker<float>(
            packed_matrix_size(std::min(kMaxRows, pairs.m), k_))),
        packed_b_(workspace.scratch_per_worker<float>(
            packed_matrix_size(std::min(kMaxColumns, pairs.n), k_))),
        transposed_(workspace.scratch_per_worker<float>(kMaxRows * kMaxColumns)) {
    loops_.find_center(pairs.n, k_, pairs.b, center_);
  }

  /// Takes all the blocks of a strip, which share their rows of b.
  void add_strip(const GradientBlock& strip, int worker,
                 FunctionRef<void(FunctionRef<void(const GradientBlock&)>)> for_each_block) const {
    const int64_t n = strip.pairs.n;
    float b_lengths[kMaxColumns];
    float column_sums[kMaxColumns] = {};
    loops_.move_and_pack_rows(n, k_, strip.pairs.b, center_, packed_b_[worker], b_lengths);
    for_each_block([&](const GradientBlock& block) {
      const int64_t m = block.pairs.m;
      float a_lengths[kMaxRows];
      float row_sums[kMaxRows] = {};
      loops_.move_and_pack_rows(m, k_, block.pairs.a, center_, packed_a_[worker], a_lengths);
      loops_.weigh_far_pairs(block, {a_lengths, b_lengths}, row_sums, column_sums);
      loops_.add_scaled_rows(m, k_, block.depth, row_sums, block.pairs.a, center_,
                             block.operands.da);
      add_product(m, n, block.weights, kMaxColumns, packed_b_[worker], block.depth,
                  block.operands.da);
      transpose_matrix(m, n, block.weights, kMaxColumns, transposed_[worker], m);
      add_product(n, m, transposed_[worker], m, packed_a_[worker], block.depth, block.operands.db);
    });
    loops_.add_scaled_rows(n, k_, strip.depth, column_sums, strip.pairs.b, center_,
                           strip.operands.db);
  }

 private:
  void add_product(int64_t rows, int64_t terms, const float* weights, int64_t stride,
                   const float* packed, IndexRange depth, float* gradient) const {
    float* to = gradient + depth.begin;
    matmul_serial({rows,
                   depth.size(),
                   terms,
                   weights,
                   stride,
                   packed + depth.begin * terms,
                   to,
                   k_,
                   {.residual = to, .residual_stride = k_}});
  }

  const DistanceLoops& loops_ = distance_loops();
  int64_t k_;
  float* center_;
  PerWorker<float> packed_a_;
  PerWorker<float> packed_b_;
  PerWorker<float> transposed_;
};

/// The given rows and columns of `whole`'s pairs.
GradientBlock part_of(const GradientBlock& whole, IndexRange rows, IndexRange columns) {
  GradientBlock part = whole;
  part.pairs = block_of(whole.pairs, rows, columns);
  const int64_t corner = rows.begin * whole.pair_stride + columns.begin;
  part.operands.g += corner;
  if (part.operands.d) part.operands.d += corner;
  part.operands.da += rows.begin * whole.pairs.k;
  part.operands.db += columns.begin * whole.pairs.k;
  return part;
}

void clear(float* gradient, int64_t rows, int64_t k, IndexRange depth) {
  for (int64_t i = 0; i < rows; ++i)
    std::fill_n(gradient + i * k + depth.begin, depth.size(), 0.0f);
}

/// Sets the gradients of a part of any size. Without `gemm`, it takes differences.
void compute_part(const GradientBlock& part, const GemmForm* gemm, int worker) {
  const RowPairs& pairs = part.pairs;
  clear(part.operands.da, pairs.m, pairs.k, part.depth);
  for_each_piece({0, pairs.n}, kMaxColumns, [&](IndexRange columns) {
    const GradientBlock strip = part_of(part, {0, pairs.m}, columns);
    clear(strip.operands.db, columns.size(), pairs.k, part.depth);
    const auto for_each_block = [&](FunctionRef<void(const GradientBlock&)> add) {
      for_each_piece({0, pairs.m}, kMaxRows,
                     [&](IndexRange rows) { add(part_of(part, rows, columns)); });
    };
    gemm ? gemm->add_strip(strip, worker, for_each_block)
         : for_each_block(distance_loops().add_gradients);
  });
}

}  // namespace

void distance_gradients(const RowPairs& pairs, const DistanceGradients& operands,
                        Workspace& workspace) {
  const int64_t m = pairs.m, n = pairs.n, k = pairs.k;
  if (m == 0 || n == 0 || k == 0) {
    std::fill_n(operands.da, m * k, 0.0f);
    std::fill_n(operands.db, n * k, 0.0f);
    return;
  }
  const Workspace::Scope scope(workspace);
  const int64_t long_parts = parts_for(std::max(m, n), kMaxParts);
  const int64_t short_parts = parts_for(std::min(m, n), std::max<int64_t>(long_parts / 4, 1));
  const int64_t row_parts = m > n ? long_parts : short_parts;
  const int64_t column_parts = m > n ? short_parts : long_parts;
  const int64_t parts = row_parts * column_parts;
  const int64_t num_threads = useful_workers(3.0 * m * n * k, workspace.workers());
  const int64_t depth_parts = std::min(ceil_div(num_threads, parts), ceil_div(k, kPanelWidth));

  const PartialSums da(operands.da, m * k, column_parts, workspace);
  const PartialSums db(operands.db, n * k, row_parts, workspace);
  const auto weights = workspace.scratch_per_worker<float>(kMaxRows * kMaxColumns);
  // Without the distances, there is no telling which pairs are near.
  std::optional<GemmForm> gemm;
  if (pairs.metric == Metric::kL2 && suits_gemm(pairs)) gemm.emplace(pairs, workspace);

  run_tasks(parts * depth_parts, num_threads > 1, workspace, [&](int64_t task, int worker) {
    const int64_t row_part = task / depth_parts % row_parts;
    const int64_t column_part = task / depth_parts / row_parts;
    const GradientBlock whole{pairs,
                              {operands.g, operands.d, da[column_part], db[row_part]},
                              n,
                              share_of({0, k}, depth_parts, task % depth_parts),
                              weights[worker]};
    compute_part(part_of(whole, share_of({0, m}, row_parts, row_part),
                         share_of({0, n}, column_parts, column_part)),
                 gemm ? &*gemm : nullptr, worker);
  });
  da.add_up(workspace);
  db.add_up(workspace);
}

}  // namespace kiln::cpu
