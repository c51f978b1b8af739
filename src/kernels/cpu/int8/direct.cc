#include "kernels/cpu/int8/direct.h"

#include <algorithm>
#include <numeric>

#include "common/base/integer.h"
#include "common/base/memory.h"
#include "kernels/cpu/gemm/kernel_table.h"
#include "kernels/cpu/int8/blocking.h"
#include "kernels/cpu/int8/format.h"
#include "kernels/cpu/int8/microkernel.h"
#include "kernels/cpu/int8/requantize.h"
#include "kernels/cpu/int8/windows.h"

namespace kiln::cpu {
namespace {

/// A weight from main memory costs as much as this many rows' multiply-adds, on Skylake-SP.
constexpr int64_t kRowsPerWeight = 8;

void sum_rows(const Uint8Rows& a, int64_t rows, int32_t* sums) {
  for (int64_t i = 0; i < rows; ++i) {
    uint32_t sum = 0;
    for (int64_t segment = 0; segment < a.segments; ++segment) {
      const uint8_t* bytes = a.indirection[segment * a.stride + i];
      sum = std::accumulate(bytes, bytes + a.depth, sum);
    }
    sums[i] = static_cast<int32_t>(sum);
  }
}

class IntegerGemm {
 public:
  IntegerGemm(const IntegerConv& conv, RowScales row_scales, const GemmKernel& kernel,
              const BlockGrid& grid, Workspace& workspace)
      : kernel_(kernel),
        packed_(conv.packed_filter),
        layout_(conv.filter),
        header_(*packed_part<IntegerHeader>(packed_, 0)),
        group_outputs_(grid.column_split.size),
        row_zero_points_(row_scales.zero_points),
        epilogue_(conv, row_scales.scales, workspace),
        windows_(conv, grid.row_split.largest(), workspace) {
    if (!kernel.row_packer) return;
    packed_rows_ = workspace.scratch_per_worker<uint8_t>(
        kernel.row_packer->size(grid.row_split.largest(), layout_.padded_depth));
  }

  void multiply_block(int64_t group, IndexRange rows, IndexRange columns, int worker) const {
    const Uint8Rows a = windows_.view(group, rows, worker);
    int32_t row_sums[kMaxIntegerBlockRows], row_zero_points[kMaxIntegerBlockRows];
    if (header_.has_zero_points) sum_rows(a, rows.size(), row_sums);
    if (row_zero_points_) std::copy_n(row_zero_points_ + rows.begin, rows.size(), row_zero_points);
    const RowPacker* packer = kernel_.row_packer;
    uint8_t* packed_rows = packer ? packed_rows_[worker] : nullptr;
    if (packer) packer->pack(a, rows.size(), layout_.padded_depth, packed_rows);

    alignas(kAlignment) int32_t sums[kSumRows * kSumColumns];
    const int64_t tile_rows =
        packer ? kSumRows : ceil_div(rows.size(), ceil_div(rows.size(), kSumRows));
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
            .a = {a.indirection + done, a.stride, a.segments, a.depth},
            .packed_a = {packed_rows, rows.size(), layout_.padded_depth, done},
            .b = packed_part<int8_t>(packed_, layout_.weights + panel * layout_.panel_size),
            .panel_stride = layout_.panel_size,
            .steps = packed_part<uint8_t>(packed_, layout_.steps + panel * layout_.panel_steps),
            .steps_stride = layout_.panel_steps,
            .min_int16_steps = header_.int16_steps,
            .initial_sums = epilogue_.initial_sums + channel,
            .sums = sums};
        kernel_.accumulate(args);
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
    if (packer) packer->release();
  }

 private:
  const int32_t* by_channel(int64_t offset, int64_t channel) const {
    return packed_part<int32_t>(packed_, offset) + channel;
  }

  const GemmKernel& kernel_;
  const std::byte* packed_;
  IntegerLayout layout_;
  IntegerHeader header_;
  int64_t group_outputs_;
  const uint8_t* row_zero_points_;
  PreparedEpilogue epilogue_;
  Uint8Windows windows_;
  PerWorker<uint8_t> packed_rows_ = {};
};

}  // namespace

void integer_convolve_direct(const IntegerConv& conv, RowScales row_scales, Workspace& workspace) {
  const ConvFilter& filter = conv.filter;
  const int64_t m = conv.batch * conv.output_size.area();
  const int64_t weights = IntegerLayout(filter).size;
  // Two multiply-adds of bytes take about as long as one of floats.
  const int64_t num_threads =
      useful_workers(0.5 * std::max(m, kRowsPerWeight) * weights, workspace.workers());
  const int64_t taps = filter.kernel.area();
  const GemmShape shape = {m, filter.group_outputs(), filter.group_inputs() * taps, filter.groups,
                           taps};
  const GemmKernel& kernel = integer_gemm_kernel(shape);
  const BlockGrid grid = kernel.split(shape, num_threads);
  const IntegerGemm gemm(conv, row_scales, kernel, grid, workspace);
  for_each_block(grid, workspace, [&](int64_t group, int64_t block, int worker) {
    gemm.multiply_block(group, grid.rows(block), grid.columns(block), worker);
  });
}

}  // namespace kiln::cpu
