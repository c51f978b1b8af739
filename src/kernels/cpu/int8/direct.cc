#include "kernels/cpu/int8/direct.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include "common/base/integer.h"
#include "common/base/memory.h"
#include "kernels/cpu/gemm/blocking.h"
#include "kernels/cpu/int8/amx.h"
#include "kernels/cpu/int8/format.h"
#include "kernels/cpu/int8/microkernel.h"
#include "kernels/cpu/int8/requantize.h"
#include "kernels/cpu/int8/windows.h"

namespace kiln::cpu {
namespace {

// Measured on Skylake-SP, which has 1 MB of L2 cache.
/// A block's rows stay in the cache while the weights stream by.
constexpr int64_t kMaxIntegerBlockRows = 4 * kSumRows;
constexpr int64_t kMaxBlockBytes = 320 * 1024;
/// A weight from main memory costs as much as this many rows' multiply-adds.
constexpr int64_t kRowsPerWeight = 8;

/// How one group's output is cut into blocks.
struct IntegerGrid {
  IntegerGrid(const ConvFilter& filter, int64_t rows, int64_t num_threads)
      : m(rows),
        n(filter.group_outputs()),
        uses_amx(suits_amx(m, IntegerLayout(filter).padded_depth)) {
    // AMX has a copy of each window. Otherwise they overlap.
    const int64_t row_bytes =
        std::max<int64_t>(filter.group_inputs(), 1) * (uses_amx ? filter.kernel.area() : 1);
    row_parts = ceil_div(m, std::clamp(kMaxBlockBytes / row_bytes, kSumRows, kMaxIntegerBlockRows));
    if (num_threads == 1 || filter.groups * row_parts >= kBlocksPerWorker * num_threads) return;

    // Each worker reads all of the operand that is not cut, so cut the larger one. On AMX each
    // block copies its rows too, which on Emerald Rapids makes them count eight times over.
    const int64_t strips = ceil_div(n, kSumColumns);
    const bool spares_copies =
        uses_amx && (row_parts >= num_threads || (m >= num_threads * kSumRows && 8 * m >= n));
    if (spares_copies || m >= n * filter.kernel.area() ||
        (strips < num_threads && m >= num_threads * kPanelWidth)) {
      row_parts = std::min(round_up(row_parts, num_threads), m);
      return;
    }
    // Whole strips are quickest, unless there are too few of them to share fairly.
    if (strips % num_threads == 0 || strips >= kBlocksPerWorker * num_threads) {
      column_parts = std::min(uses_amx ? 1 : kBlocksPerWorker, strips / num_threads) * num_threads;
    } else {
      column_grain = kPanelWidth;
      column_parts = std::min(num_threads, ceil_div(n, kPanelWidth));
    }
  }

  int64_t max_rows() const { return ceil_div(m, row_parts); }
  IndexRange rows(int64_t part) const { return even_share(m, row_parts, part); }
  IndexRange columns(int64_t part) const {
    const IndexRange grains = even_share(ceil_div(n, column_grain), column_parts, part);
    return {grains.begin * column_grain, std::min(grains.end * column_grain, n)};
  }

  int64_t m;
  int64_t n;
  bool uses_amx;
  int64_t row_parts = 1;
  int64_t column_parts = 1;
  int64_t column_grain = kSumColumns;
};

void sum_rows(const Uint8Rows& a, int64_t rows, int32_t* sums) {
  for (int64_t i = 0; i < rows; ++i) {
    uint32_t sum = 0;
    for (int64_t segment = 0; segment < a.segments; ++segment) {
      const uint8_t* bytes = a.table[segment * a.stride + i];
      sum = std::accumulate(bytes, bytes + a.depth, sum);
    }
    sums[i] = static_cast<int32_t>(sum);
  }
}

class IntegerGemm {
 public:
  IntegerGemm(const IntegerConv& conv, RowScales row_scales, const IntegerGrid& grid,
              Workspace& workspace)
      : packed_(conv.packed_filter),
        layout_(conv.filter),
        header_(*packed_part<IntegerHeader>(packed_, 0)),
        group_outputs_(grid.n),
        row_zero_points_(row_scales.zero_points),
        epilogue_(conv, row_scales.scales, workspace),
        windows_(conv, grid.max_rows(), workspace) {
    if (!grid.uses_amx) return;
    amx_memory_ =
        workspace.scratch_per_worker<uint8_t>(AmxRows::size(grid.max_rows(), layout_.padded_depth));
  }

  void multiply_block(int64_t group, IndexRange rows, IndexRange columns, int worker) const {
    const Uint8Rows a = windows_.view(group, rows, worker);
    int32_t row_sums[kMaxIntegerBlockRows], row_zero_points[kMaxIntegerBlockRows];
    if (header_.has_zero_points) sum_rows(a, rows.size(), row_sums);
    if (row_zero_points_) std::copy_n(row_zero_points_ + rows.begin, rows.size(), row_zero_points);
    std::optional<AmxRows> amx;
    if (amx_memory_) amx.emplace(a, rows.size(), layout_.padded_depth, (*amx_memory_)[worker]);

    alignas(kAlignment) int32_t sums[kSumRows * kSumColumns];
    const int64_t tile_rows =
        amx ? kSumRows : ceil_div(rows.size(), ceil_div(rows.size(), kSumRows));
    for (int64_t column = columns.begin; column < columns.end; column += kSumColumns) {
      const int64_t width = std::min(columns.end - column, kSumColumns);
      const int64_t channel = group * group_outputs_ + column;
      const int64_t panel = group * layout_.group_panels + column / kPanelWidth;
      for (int64_t done = 0; done < rows.size(); done += tile_rows) {
        SumTile tile = {sums, rows.begin + done, std::min(tile_rows, rows.size() - done), channel,
                        width};
        const bool starts_over = done + tile.rows == rows.size() && column + width < columns.end;
        tile.rows_to_next = starts_over ? -done : tile.rows;
        tile.columns_to_next = starts_over ? width : 0;
        const IntegerMicrokernelArgs args = {
            .rows = tile.rows,
            .columns = width,
            .a = {a.table + done, a.stride, a.segments, a.depth},
            .b = packed_part<int8_t>(packed_, layout_.weights + panel * layout_.panel_size),
            .panel_stride = layout_.panel_size,
            .steps = packed_part<uint8_t>(packed_, layout_.steps + panel * layout_.panel_steps),
            .steps_stride = layout_.panel_steps,
            .min_int16_steps = header_.int16_steps,
            .starts = epilogue_.starts + channel,
            .sums = sums};
        amx ? amx->sum_strip(args, done) : sum_strip(args);
        if (header_.has_zero_points) {
          subtract_products(tile, row_sums + done, by_channel(layout_.zero_points, channel));
        }
        if (row_zero_points_) {
          subtract_products(tile, row_zero_points + done,
                            by_channel(IntegerLayout::kColumnSums, channel));
        }
        epilogue_.finish(tile);
      }
    }
  }

 private:
  const int32_t* by_channel(int64_t offset, int64_t channel) const {
    return packed_part<int32_t>(packed_, offset) + channel;
  }

  const std::byte* packed_;
  IntegerLayout layout_;
  IntegerHeader header_;
  int64_t group_outputs_;
  const uint8_t* row_zero_points_;
  PreparedEpilogue epilogue_;
  Uint8Windows windows_;
  std::optional<PerWorker<uint8_t>> amx_memory_;
};

}  // namespace

void integer_convolve_direct(const IntegerConv& conv, RowScales row_scales, Workspace& workspace) {
  const ConvFilter& filter = conv.filter;
  const int64_t m = conv.batch * conv.output_size.area();
  const int64_t weights = IntegerLayout(filter).size;
  // Two multiply-adds of bytes take about as long as one of floats.
  const int64_t num_threads =
      useful_workers(0.5 * std::max(m, kRowsPerWeight) * weights, workspace.workers());
  const IntegerGrid grid(filter, m, num_threads);
  const IntegerGemm gemm(conv, row_scales, grid, workspace);

  // Groups vary faster than rows, since neighbors share cache lines of the input and the output.
  const int64_t tasks = grid.column_parts * grid.row_parts * filter.groups;
  run_tasks(tasks, num_threads > 1, workspace, [&](int64_t task, int worker) {
    const int64_t block = task / filter.groups;
    gemm.multiply_block(task % filter.groups, grid.rows(block % grid.row_parts),
                        grid.columns(block / grid.row_parts), worker);
  });
}

}  // namespace kiln::cpu
