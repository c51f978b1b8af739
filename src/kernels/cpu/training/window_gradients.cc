#include "kernels/cpu/training/window_gradients.h"

#include <algorithm>

#include "kernels/cpu/gemm/blocking.h"
#include "kernels/cpu/gemm/matmul.h"
#include "kernels/cpu/nn/reduce.h"
#include "kernels/cpu/nn/transpose.h"
#include "kernels/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/training/window_gradients.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

/// The place of one window, which steps through the whole batch in order.
class Cursor {
 public:
  Cursor(const WindowedImages& images, int64_t window)
      : height_(images.height),
        width_(images.width),
        channels_(images.channels),
        image_(window / width_.output / height_.output),
        row_(window / width_.output % height_.output),
        column_(window % width_.output) {}

  void advance() {
    if (++column_ < width_.output) return;
    column_ = 0;
    if (++row_ == height_.output) row_ = 0, ++image_;
  }

  /// Where a tap's pixel starts in `x`, or -1 if it lies in the padding.
  int64_t offset(int64_t tap_row, int64_t tap_column) const {
    const int64_t row = row_ * height_.stride - height_.pad_begin + tap_row * height_.dilation;
    const int64_t column =
        column_ * width_.stride - width_.pad_begin + tap_column * width_.dilation;
    if (row < 0 || row >= height_.input || column < 0 || column >= width_.input) return -1;
    return ((image_ * height_.input + row) * width_.input + column) * channels_;
  }

  /// Whether no tap lies to the left or right of the image.
  bool has_whole_rows() const {
    const int64_t first = column_ * width_.stride - width_.pad_begin;
    return first >= 0 && first + (width_.window - 1) * width_.dilation < width_.input;
  }

  /// Calls `visit(tap, offset)` for the taps that lie in the image.
  HWY_INLINE void for_each_tap(const auto& visit) const {
    for (int64_t row = 0; row < height_.window; ++row) {
      for (int64_t column = 0; column < width_.window; ++column) {
        if (const int64_t at = offset(row, column); at >= 0)
          visit(row * width_.window + column, at);
      }
    }
  }

 private:
  PoolAxis height_;
  PoolAxis width_;
  int64_t channels_;
  int64_t image_;
  int64_t row_;
  int64_t column_;
};

/// Writes a matrix with a row for each of `windows`. A whole row would list `channels` of each tap
/// in turn; only `columns` of that are written, and then zeros up to a whole panel.
void gather_patches(const WindowedImages& images, IndexRange windows, IndexRange channels,
                    IndexRange columns, float* patches) {
  const int64_t depth = channels.size();
  const int64_t taps = images.width.window;
  const int64_t first_row = columns.begin / depth / taps;
  const int64_t first_column = columns.begin / depth % taps;
  const int64_t first_channel = columns.begin % depth;
  const int64_t spare = round_up(columns.size(), kPanelWidth) - columns.size();
  const bool taps_touch = depth == images.channels && images.width.dilation == 1;
  const auto append = [&](const float* from, int64_t count) KILN_SIMD_LAMBDA {
    for_each_vector(count, [&](int64_t i, auto part) KILN_SIMD_LAMBDA {
      part.store(from ? part.load(from + i) : zeros(), patches + i);
    });
    patches += count;
  };
  Cursor cursor(images, windows.begin);
  for (int64_t window = windows.begin; window < windows.end; ++window, cursor.advance()) {
    // With few channels, it pays to copy a row of taps at once.
    const bool takes_rows = taps_touch && cursor.has_whole_rows();
    int64_t row = first_row, column = first_column, channel = first_channel;
    for (int64_t left = columns.size(); left > 0; channel = 0) {
      const int64_t run = takes_rows ? taps - column : 1;
      const int64_t count = std::min(run * depth - channel, left);
      const int64_t offset = cursor.offset(row, column);
      append(offset < 0 ? nullptr : images.x + offset + channels.begin + channel, count);
      left -= count;
      column += run;
      if (column == taps) column = 0, ++row;
    }
    append(nullptr, spare);
  }
}

/// Adds the terms of a depthwise filter's gradient to `sums`, [taps, channels].
void add_depthwise_terms(const WindowedImages& images, IndexRange windows, float* sums) {
  const int64_t channels = images.channels;
  Cursor cursor(images, windows.begin);
  for (int64_t window = windows.begin; window < windows.end; ++window, cursor.advance()) {
    const float* gradient = images.gradient + window * channels;
    cursor.for_each_tap([&](int64_t tap, int64_t offset) KILN_SIMD_LAMBDA {
      const float* x = images.x + offset;
      float* sum = sums + tap * channels;
      for_each_vector(channels, [&](int64_t i, auto part) KILN_SIMD_LAMBDA {
        part.store(hn::MulAdd(part.load(x + i), part.load(gradient + i), part.load(sum + i)),
                   sum + i);
      });
    });
  }
}

/// Adds one vector of a window's gradient to the cells at `offsets`, or to their first maximum.
HWY_INLINE void spread(Floats gradient, const int64_t* offsets, int count, bool is_max,
                       const float* x, float* result, auto part) {
  Floats winner = zeros();
  if (is_max) {
    Floats best = part.load(x + offsets[0]);
    for (int cell = 1; cell < count; ++cell) {
      const Floats value = part.load(x + offsets[cell]);
      // The first NaN beats everything.
      const auto wins = hn::AndNot(hn::Le(value, best), hn::Eq(best, best));
      best = hn::IfThenElse(wins, value, best);
      winner = hn::IfThenElse(wins, splat(static_cast<float>(cell)), winner);
    }
  }
  for (int cell = 0; cell < count; ++cell) {
    const auto takes = hn::Eq(winner, splat(is_max ? static_cast<float>(cell) : 0));
    float* to = result + offsets[cell];
    part.store(hn::Add(part.load(to), hn::IfThenElseZero(takes, gradient)), to);
  }
}

/// `offsets` has room for the cells of a window that can lie in the image.
void spread_image(const WindowedImages& images, int64_t image, bool is_max, int64_t* offsets,
                  float* result) {
  const int64_t size = images.height.input * images.width.input * images.channels;
  std::fill_n(result + image * size, size, 0.0f);
  const int64_t windows = images.height.output * images.width.output;
  if (windows == 0) return;
  const float* gradient = images.gradient + image * windows * images.channels;
  Cursor cursor(images, image * windows);
  for (int64_t i = 0; i < windows; ++i, cursor.advance(), gradient += images.channels) {
    int count = 0;
    cursor.for_each_tap([&](int64_t, int64_t offset) { offsets[count++] = offset; });
    if (count == 0) continue;
    for_each_vector(images.channels, [&](int64_t c, auto part) KILN_SIMD_LAMBDA {
      spread(part.load(gradient + c), offsets, count, is_max, images.x + c, result + c, part);
    });
  }
}

}  // namespace
}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {
namespace {

// A block of patches, and its packed copy, take 2 x 144 KB of Skylake-SP's L2 cache.
constexpr int64_t kBlockWindows = 192;
constexpr int64_t kBlockColumns = 192;
/// A small filter has too few blocks of columns for the threads, so its sum over the windows is cut
/// into parts as well. Their number depends only on the shapes.
constexpr int64_t kWantedTasks = 16;

int64_t tap_count(const WindowedImages& images) {
  return images.height.window * images.width.window;
}

int64_t window_count(const WindowedImages& images) {
  return images.batch * images.height.output * images.width.output;
}

int64_t part_count(const WindowedImages& images, int64_t tasks_per_part) {
  return std::clamp<int64_t>(window_count(images) / (2 * kBlockWindows), 1,
                             ceil_div(kWantedTasks, tasks_per_part));
}

void depthwise_filter_gradient(const WindowedImages& images, float* result, Workspace& workspace) {
  const int64_t size = tap_count(images) * images.channels;
  const int64_t windows = window_count(images);
  const int64_t parts = part_count(images, 1);
  auto* sums = workspace.scratch<float>(parts * size);
  workspace.parallel_for(parts, [&](int64_t part, int) {
    std::fill_n(sums + part * size, size, 0.0f);
    KILN_DISPATCH(add_depthwise_terms)(images, even_share(windows, parts, part),
                                       sums + part * size);
  });
  auto* total = workspace.scratch<float>(size);
  reduce(Reduction::kSum, {1, parts, size}, sums, total, workspace);
  transpose_matrix(tap_count(images), images.channels, total, images.channels, result,
                   tap_count(images));
}

}  // namespace

void conv_filter_gradient(const WindowedImages& images, int64_t output_channels, int64_t groups,
                          float* result, Workspace& workspace) {
  const int64_t depth = images.channels / groups;
  const int64_t rows = output_channels / groups;
  const int64_t width = tap_count(images) * depth;
  const int64_t size = output_channels * width;
  const int64_t windows = window_count(images);
  if (windows == 0 || size == 0) return void(std::fill_n(result, size, 0.0f));
  if (depth == 1 && rows == 1) return depthwise_filter_gradient(images, result, workspace);

  const int64_t blocks = ceil_div(width, kBlockColumns);
  const int64_t parts = part_count(images, groups * blocks);
  float* sums = parts == 1 ? result : workspace.scratch<float>(parts * size);
  const auto left = workspace.scratch_per_worker<float>(rows * kBlockWindows);
  const auto patches = workspace.scratch_per_worker<float>(kBlockWindows * kBlockColumns);
  const auto packed = workspace.scratch_per_worker<float>(kBlockWindows * kBlockColumns);

  // Each task sums gradient' * patches over its windows, for one group and one block of columns.
  const auto run_task = [&](int64_t task, int worker) {
    const int64_t first_column = task % blocks * kBlockColumns;
    const IndexRange columns = {first_column, std::min(first_column + kBlockColumns, width)};
    const int64_t group = task / blocks % groups;
    const int64_t part = task / blocks / groups;
    const IndexRange own = even_share(windows, parts, part);
    float* c = sums + part * size + group * rows * width + first_column;
    for (int64_t first = own.begin; first < own.end; first += kBlockWindows) {
      const int64_t count = std::min(kBlockWindows, own.end - first);
      transpose_matrix(count, rows, images.gradient + first * output_channels + group * rows,
                       output_channels, left[worker], count);
      KILN_DISPATCH(gather_patches)
      (images, {first, first + count}, {group * depth, (group + 1) * depth}, columns,
       patches[worker]);
      const int64_t stride = round_up(columns.size(), kPanelWidth);
      pack_matrix(count, stride, patches[worker], {stride}, packed[worker]);
      const Epilogue accumulate = {.residual = first == own.begin ? nullptr : c,
                                   .residual_stride = width};
      matmul_serial(
          {rows, columns.size(), count, left[worker], count, packed[worker], c, width, accumulate});
    }
  };
  const int64_t num_threads =
      useful_workers(static_cast<double>(size) * windows, workspace.workers());
  run_tasks(parts * groups * blocks, num_threads > 1, workspace, run_task);
  if (parts > 1) reduce(Reduction::kSum, {1, parts, size}, sums, result, workspace);
}

void pool_gradient(const WindowedImages& images, bool is_max, float* result, Workspace& workspace) {
  const auto offsets =
      workspace.scratch_per_worker<int64_t>(std::min(images.height.window, images.height.input) *
                                            std::min(images.width.window, images.width.input));
  workspace.parallel_for(images.batch, [&](int64_t image, int worker) {
    KILN_DISPATCH(spread_image)(images, image, is_max, offsets[worker], result);
  });
}

}  // namespace kiln::cpu
#endif
