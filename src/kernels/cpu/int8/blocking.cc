#include "kernels/cpu/int8/blocking.h"

#include <algorithm>

namespace kiln::cpu {
namespace {

/// Of a block's rows. Measured on Skylake-SP, which has 1 MB of L2 cache.
constexpr int64_t kMaxBlockBytes = 320 * 1024;

BlockGrid split_bytes(const GemmShape& shape, int64_t num_threads, bool copies_rows) {
  const int64_t m = shape.m, n = shape.n;
  BlockGrid grid = {{m}, {n, kSumColumns}, shape.groups, num_threads, true};
  int64_t& row_parts = grid.row_split.parts;
  const int64_t row_bytes = std::max<int64_t>(copies_rows ? shape.k : shape.k / shape.taps, 1);
  row_parts = ceil_div(m, std::clamp(kMaxBlockBytes / row_bytes, kSumRows, kMaxIntegerBlockRows));
  if (num_threads == 1 || shape.groups * row_parts >= kBlocksPerWorker * num_threads) return grid;

  // Each worker reads all of the operand that is not cut, so cut the larger one. Rows that each
  // block copies count eight times over, as measured with AMX on Emerald Rapids.
  const int64_t strips = ceil_div(n, kSumColumns);
  const bool spares_copies =
      copies_rows && (row_parts >= num_threads || (m >= num_threads * kSumRows && 8 * m >= n));
  if (spares_copies || m >= n * shape.taps ||
      (strips < num_threads && m >= num_threads * kPanelWidth)) {
    row_parts = std::min(round_up(row_parts, num_threads), m);
  } else if (strips % num_threads == 0 || strips >= kBlocksPerWorker * num_threads) {
    // Whole strips are quickest, unless there are too few of them to share fairly.
    grid.column_split.parts =
        std::min(copies_rows ? 1 : kBlocksPerWorker, strips / num_threads) * num_threads;
  } else {
    grid.column_split = {n, kPanelWidth, std::min(num_threads, ceil_div(n, kPanelWidth))};
  }
  return grid;
}

}  // namespace

BlockGrid split_integer_gemm(const GemmShape& shape, int64_t num_threads) {
  return split_bytes(shape, num_threads, false);
}

BlockGrid split_packed_integer_gemm(const GemmShape& shape, int64_t num_threads) {
  return split_bytes(shape, num_threads, true);
}

}  // namespace kiln::cpu
