#include "kernels/cpu/gemm/blocking.h"

#include <algorithm>

#include "common/base/integer.h"
#include "kernels/cpu/gemm/kernel_table.h"
#include "kernels/cpu/gemm/packing.h"
#include "kernels/cpu/nn/elementwise.h"

namespace kiln::cpu {
namespace {

// Sizes count elements. All were measured on Skylake-SP, which has 1 MB of L2 cache.
constexpr int64_t kMaxDepth = GemmKernel{}.max_depth;
/// Of the left operand, in one block.
constexpr int64_t kMaxLeftElements = 104 * 1024;
constexpr int64_t kMaxBlockRows = 258;
/// Outputs this small are still in the cache when their block is done.
constexpr int64_t kResidentOutputs = 32 * 1024;
/// So many rows hide the time that a worker takes to read all the weights. Measured on Zen 2.
constexpr int64_t kRowsToKeep = 96;

/// The size of the fewest like pieces, of at most `limit`, that cover `total`.
int64_t even_piece(int64_t total, int64_t limit) {
  return total <= limit ? total : ceil_div(total, ceil_div(total, limit));
}

/// With many groups, each thread takes whole ones.
int64_t threads_per_group(const BlockGrid& grid, int64_t k) {
  if (grid.groups >= kBlocksPerWorker * grid.num_threads) return 1;
  const double multiply_adds =
      static_cast<double>(grid.row_split.size) * grid.column_split.size * k;
  return useful_workers(multiply_adds, static_cast<int>(grid.num_threads));
}

/// The panels of a block's next strip, when so many are `left`.
int64_t strip_panels(int64_t rows, int64_t left, int64_t widest) {
  // A tile prefetches one panel at most, so a block of few tiles takes narrower strips.
  if (rows > kTileRows && rows <= 2 * kTileRows) widest = std::min<int64_t>(widest, 2);
  if (left <= widest || widest < 4) return std::min(left, widest);
  // Three panels make a taller tile, which draws less from the L2 cache; one or two are slower.
  return left % 3 == 0 || left == 5 || rows <= 3 * kTileRows ? 3 : 4;
}

const GemmKernel& kernel_of(const GemmBlock& block) {
  return block.kernel ? *block.kernel : float_gemm_kernel();
}

/// The most that a copy makes of one row, or of one column of weights: it may widen pairs, or fill
/// out two cache lines.
int64_t copied_size(int64_t depth) { return 2 * round_up(depth + 1, kPanelWidth); }

/// In place of the row where a further pass starts.
constexpr int64_t kNoMoreRows = -1;

/// Adds the terms that `a` holds, from row `k` of the weights on, to all of a block's sums.
void multiply_pass(const GemmBlock& block, const LeftOperand& a, int64_t k, bool is_first,
                   int64_t next_k) {
  const GemmKernel& kernel = kernel_of(block);
  const int64_t total_depth = block.a.segments * block.a.depth;
  const bool is_last = next_k == kNoMoreRows;

  // The first pass takes the residual, which may share the output's memory.
  Epilogue epilogue = block.epilogue;
  if (!is_first) {
    epilogue.bias = nullptr;
    epilogue.residual = block.c;
    epilogue.residual_stride = block.c_stride;
  }
  if (!is_last) {
    epilogue.lo = -Epilogue::kUnbounded;
    epilogue.hi = Epilogue::kUnbounded;
    epilogue.post = nullptr;
  }

  MicrokernelArgs args = {.rows = block.rows,
                          .a = a,
                          .panel_stride = total_depth * kPanelWidth,
                          .c_stride = block.c_stride};
  if (kernel.copy_rows) {
    args.scratch = block.scratch;
    const int64_t strip_size = kernel.panels * kPanelWidth * copied_size(a.segments * a.depth);
    args.a = kernel.copy_rows(a, block.rows, block.scratch + strip_size);
  }
  const float* weights = block.packed_b + k * kPanelWidth;
  const bool posts_whole_block = block.rows * block.columns <= kResidentOutputs;
  for (int64_t column = 0; column < block.columns; column += args.columns) {
    const int64_t left = block.columns - column;
    const int64_t panels =
        kernel.copy_rows ? kernel.panels
                         : strip_panels(block.rows, ceil_div(left, kPanelWidth), kernel.panels);
    args.columns = std::min(left, panels * kPanelWidth);
    args.b = weights + column * total_depth;
    args.c = block.c + column;
    args.epilogue = epilogue.at(0, column);
    args.prefetch_b = args.columns < left ? args.b + args.columns * total_depth
                      : is_last           ? block.prefetch_b
                                          : block.packed_b + next_k * kPanelWidth;
    kernel.multiply(args);
    if (epilogue.post && !posts_whole_block) {
      apply_in_place(*epilogue.post, args.c, block.rows, args.columns, block.c_stride);
    }
  }
  if (epilogue.post && posts_whole_block) {
    apply_in_place(*epilogue.post, block.c, block.rows, block.columns, block.c_stride);
  }
}

}  // namespace

int64_t block_scratch_size(const GemmKernel& kernel, int64_t rows, int64_t depth) {
  return (round_up(rows, kPanelWidth) + kernel.panels * kPanelWidth) *
         copied_size(std::min(depth, kernel.max_depth));
}

void multiply_block(const GemmBlock& block) {
  if (block.rows == 0) return;
  if (block.a.segments * block.a.depth <= kernel_of(block).max_depth) {
    return multiply_pass(block, block.a, 0, true, kNoMoreRows);
  }
  const IndexRange all = {0, block.a.segments};
  multiply_segments(block, {&all, 1});
}

void multiply_segments(const GemmBlock& block, std::span<const IndexRange> runs) {
  const LeftOperand& whole = block.a;
  if (runs.empty()) return multiply_pass(block, {.segments = 0}, 0, true, kNoMoreRows);
  // A pass takes several whole segments, or a piece of one.
  const int64_t max_depth = kernel_of(block).max_depth, depth = even_piece(whole.depth, max_depth);
  for (size_t i = 0; i < runs.size(); ++i) {
    const IndexRange run = runs[i];
    const int64_t segments = even_piece(run.size(), depth < whole.depth ? 1 : max_depth / depth);
    for (int64_t segment = run.begin; segment < run.end; segment += segments) {
      for (int64_t done = 0; done < whole.depth; done += depth) {
        LeftOperand part = whole;
        if (part.indirection) part.indirection += segment * whole.stride;
        part.segments = std::min(segments, run.end - segment);
        part.depth = std::min(depth, whole.depth - done);
        part.skip += done;
        const int64_t k = segment * whole.depth + done;
        int64_t next_k = k + part.segments * part.depth;
        if (next_k == run.end * whole.depth) {
          next_k = i + 1 < runs.size() ? runs[i + 1].begin * whole.depth : kNoMoreRows;
        }
        multiply_pass(block, part, k, k == runs[0].begin * whole.depth, next_k);
      }
    }
  }
}

BlockGrid split_float_gemm(const GemmShape& shape, int64_t num_threads) {
  const int64_t m = shape.m, n = shape.n, k = shape.k;
  BlockGrid grid = {{m, kTileRows}, {n, kPanelWidth}, shape.groups, num_threads};
  int64_t& row_parts = grid.row_split.parts;
  const int64_t depth = even_piece(k, kMaxDepth);
  if (m > kMaxBlockRows || m * depth > kMaxLeftElements) {
    row_parts =
        ceil_div(m, std::min(kMaxLeftElements / std::max<int64_t>(depth, 1), kMaxBlockRows));
  }
  // A worker that keeps its rows from layer to layer reads nothing from another core's cache.
  if (m >= kRowsToKeep * num_threads &&
      useful_workers(1.0 * m * n * k * shape.groups, num_threads) == num_threads) {
    row_parts = round_up(row_parts, num_threads);
    return grid;
  }
  const int64_t sharers = threads_per_group(grid, k);
  if (sharers == 1) return grid;

  // Each worker reads all of the operand that is not cut, so cut the larger one.
  if (m >= n || row_parts >= kBlocksPerWorker * sharers) {
    row_parts = std::min(round_up(row_parts, sharers), ceil_div(m, kTileRows));
  }
  if (row_parts % sharers == 0 || row_parts >= kBlocksPerWorker * sharers) return grid;

  // Whole strips are quickest, unless there are too few of them to share fairly.
  const int64_t widest = float_gemm_kernel().panels;
  const int64_t width =
      (widest > 3 && n % (3 * kPanelWidth * sharers) == 0 ? 3 : widest) * kPanelWidth;
  const int64_t strips = ceil_div(n, width);
  if (strips % sharers == 0 || strips >= 4 * sharers) {
    // A block of several passes brings in its rows anew for each, so it had better be wide.
    int64_t per_worker = k > kMaxDepth ? 1 : std::min(kBlocksPerWorker, strips / sharers);
    while (per_worker > 1 && strips % (per_worker * sharers) != 0) --per_worker;
    grid.column_split = {n, width, per_worker * sharers};
  } else {
    grid.column_split.parts = std::min(sharers, ceil_div(n, kPanelWidth));
  }
  return grid;
}

const float* upcoming_weights(const BlockGrid& grid, int64_t block, int64_t k,
                              const float* packed_b) {
  // The next block is the first of another worker's share, or there is none.
  if ((block + 1) * threads_per_group(grid, k) % grid.count() == 0) return nullptr;
  const AxisSplit& columns = grid.column_split;
  if (columns.parts == 1 && columns.size * k <= kResidentWeightElements) return nullptr;
  return packed_b + grid.columns(block + 1).begin * k;
}

}  // namespace kiln::cpu
