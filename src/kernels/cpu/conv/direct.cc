#include "kernels/cpu/conv/direct.h"

#include <algorithm>
#include <utility>

#include "common/base/integer.h"
#include "kernels/cpu/gemm/block_multiplier.h"
#include "kernels/cpu/gemm/packing.h"

namespace kiln::cpu {
namespace {

/// With fewer channels a pixel is too short a run, and it pays to copy the input with its padding
/// so that each row of a window is one run. Measured on Skylake-SP.
constexpr int64_t kFewChannels = 16;
/// Of a copy, in elements: some microseconds.
constexpr int64_t kCopyGrain = 8192;

int64_t window_size(const ConvFilter& filter) {
  return checked_mul(filter.kernel.volume(), filter.group_inputs());
}

/// Copies `width` pixels of `channels` elements, which lie `strides` apart, to dense memory.
void copy_pixels(int64_t width, int64_t channels, const float* from, MatrixStrides strides,
                 float* __restrict to) {
  if (strides.row == channels && (strides.column == 1 || channels == 1)) {
    std::copy_n(from, width * channels, to);
  } else if (strides.row == 1 && channels == 3) {
    // A color image. With its constant count, compilers turn this loop into shuffles.
    for (int64_t x = 0; x < width; ++x) {
      for (int64_t c = 0; c < 3; ++c) to[x * 3 + c] = from[x + c * strides.column];
    }
  } else {
    for (int64_t c = 0; c < channels; ++c) {
      for (int64_t x = 0; x < width; ++x) {
        to[x * channels + c] = from[x * strides.row + c * strides.column];
      }
    }
  }
}

}  // namespace

bool is_pointwise(const ConvParams& conv) {
  return conv.filter.kernel == Extent() && conv.filter.stride == Extent() &&
         conv.padding == Padding() && conv.input_size == conv.output_size;
}

bool is_matmul(const ConvParams& conv) {
  return conv.filter.groups == 1 && is_pointwise(conv) && !conv.input_is_planar;
}

Matmul as_matmul(const ConvParams& conv) {
  return {conv.batch * conv.output_size.volume(),
          conv.filter.output_channels,
          conv.filter.input_channels,
          conv.input,
          conv.input_stride,
          conv.packed_filter,
          conv.output,
          conv.output_stride,
          conv.epilogue,
          conv.in_bfloat16(),
          conv.input_is_paired,
          conv.output_is_paired};
}

ConvFilter in_pairs(ConvFilter filter) {
  filter.input_channels = filter.groups * pair_count(filter.group_inputs());
  return filter;
}

ConvParams with_paired_input(ConvParams conv, Workspace& workspace) {
  KILN_ASSERT(!conv.input_is_planar);
  const ConvFilter filter = std::exchange(conv.filter, in_pairs(conv.filter));
  if (std::exchange(conv.input_is_paired, true)) return conv;
  // Groups of an even size are rounded together.
  const int64_t runs = filter.group_inputs() % 2 == 0 ? 1 : filter.groups;
  const int64_t length = filter.input_channels / runs, stride = conv.filter.input_channels;
  const int64_t pixels = conv.batch * conv.input_size.volume();
  Pair* rounded = workspace.scratch<Pair>(checked_mul(pixels, stride));
  workspace.parallel_ranges(
      pixels, ceil_div(kCopyGrain, stride), [&](int64_t begin, int64_t end, int) {
        for (int64_t run = 0; run < runs; ++run) {
          round_to_pairs(end - begin, length, conv.input + begin * conv.input_stride + run * length,
                         conv.input_stride, rounded + begin * stride + run * pair_count(length),
                         stride);
        }
      });
  conv.input = rounded;
  conv.input_stride = stride;
  return conv;
}

int64_t packed_direct_size(const ConvFilter& filter) {
  return checked_mul(filter.groups,
                     packed_matrix_size(window_size(filter), filter.group_outputs()));
}

void pack_direct(const ConvFilter& filter, const float* weights, FilterStrides strides,
                 float* packed, bool in_bfloat16) {
  const auto pack = in_bfloat16 ? pack_paired_matrix : pack_matrix;
  const int64_t inputs = filter.group_inputs();
  const int64_t depth = in_bfloat16 ? pair_count(inputs) : inputs;
  const int64_t outputs = filter.group_outputs();
  for (int64_t group = 0; group < filter.groups; ++group) {
    for (int64_t column = 0; column < outputs; column += kPanelWidth) {
      const float* panel = weights + (group * outputs + column) * strides.output;
      for (int64_t y = 0; y < filter.kernel.lines(); ++y) {
        for (int64_t x = 0; x < filter.kernel.width; ++x, packed += depth * kPanelWidth) {
          pack(inputs, std::min(outputs - column, kPanelWidth),
               panel + y * strides.y + x * strides.x, {strides.input, strides.output}, packed);
        }
      }
    }
  }
}

WindowMatrix::WindowMatrix(const ConvParams& conv, int64_t max_rows, Workspace& workspace)
    : conv_(conv),
      group_stride_(conv.filter.group_inputs()),
      runs_per_row_(conv.filter.kernel.width),
      depth_(conv.filter.group_inputs()) {
  const ConvFilter& filter = conv.filter;
  const bool joins_runs = runs_per_row_ > 1 && filter.dilation.width == 1 &&
                          (depth_ < kFewChannels || conv.algorithm == ConvAlgorithm::kPixelFolded);
  if (joins_runs || conv.input_is_planar) copy_input(workspace);
  if (joins_runs) depth_ *= std::exchange(runs_per_row_, 1);

  is_plain_matrix_ = is_pointwise(conv_);
  if (is_plain_matrix_) return;
  float* zeros = workspace.scratch<float>(depth_);
  std::fill_n(zeros, depth_, 0.0f);
  zeros_ = zeros;
  tables_ =
      workspace.scratch_per_worker<const float*>(filter.kernel.lines() * runs_per_row_ * max_rows);
}

/// The copy is [group][image][y][x][channel], with zeros to the left and the right.
void WindowMatrix::copy_input(Workspace& workspace) {
  const ConvFilter& filter = conv_.filter;
  const Extent size = conv_.input_size;
  const int64_t channels = filter.group_inputs();
  const int64_t width = (conv_.output_size.width - 1) * filter.stride.width +
                        (filter.kernel.width - 1) * filter.dilation.width + 1;
  const int64_t left = std::min(conv_.padding.width, width);
  const int64_t kept = std::min(size.width, width - left);
  const int64_t line_size = checked_mul(width, channels);
  const int64_t group_lines = conv_.batch * size.lines();
  const MatrixStrides strides =
      conv_.input_is_planar ? MatrixStrides{1, size.area()} : MatrixStrides{conv_.input_stride, 1};
  const int64_t image_stride =
      size.area() * (conv_.input_is_planar ? filter.input_channels : conv_.input_stride);

  float* copy = workspace.scratch<float>(checked_mul(filter.groups * group_lines, line_size));
  const auto copy_lines = [&](int64_t begin, int64_t end, int) {
    for (int64_t line = begin; line < end; ++line) {
      const float* from = conv_.input + line % group_lines / size.height * image_stride +
                          line % size.height * size.width * strides.row +
                          line / group_lines * channels * strides.column;
      float* to = copy + line * line_size;
      std::fill_n(to, left * channels, 0.0f);
      copy_pixels(kept, channels, from, strides, to + left * channels);
      std::fill(to + (left + kept) * channels, to + line_size, 0.0f);
    }
  };
  workspace.parallel_ranges(filter.groups * group_lines, ceil_div(kCopyGrain, line_size),
                            copy_lines);

  conv_.input = copy;
  conv_.input_stride = channels;
  conv_.input_is_planar = false;
  conv_.input_size.width = width;
  conv_.padding.width = 0;
  group_stride_ = group_lines * line_size;
}

LeftOperand WindowMatrix::view(int64_t group, IndexRange rows, int worker) const {
  const ConvFilter& filter = conv_.filter;
  const Extent size = conv_.input_size;
  const int64_t pixel_stride = conv_.input_stride;
  const float* input = conv_.input + group * group_stride_;
  if (is_plain_matrix_) {
    return {.data = input + rows.begin * pixel_stride, .stride = pixel_stride, .depth = depth_};
  }

  // The table is filled a stretch of one output line at a time.
  const float** table = tables_[worker];
  const int64_t step = filter.stride.width;
  for (int64_t row = rows.begin, count = 0; row < rows.end; row += count) {
    const int64_t line = row / conv_.output_size.width;
    const int64_t first_x = row % conv_.output_size.width;
    const int64_t plane = line / conv_.output_size.height;
    const int64_t image = conv_.output_size.depth == 1 ? plane : plane / conv_.output_size.depth;
    const int64_t front =
        (plane - image * conv_.output_size.depth) * filter.stride.depth - conv_.padding.depth;
    const int64_t top =
        line % conv_.output_size.height * filter.stride.height - conv_.padding.height;
    count = std::min(rows.end - row, conv_.output_size.width - first_x);
    const float** entries = table + (row - rows.begin);
    for (int64_t k = 0, i = 0, z = front; k < filter.kernel.lines(); ++k, ++i) {
      if (i == filter.kernel.height) i = 0, z += filter.dilation.depth;
      const int64_t y = top + i * filter.dilation.height;
      const bool is_inside = z >= 0 && z < size.depth && y >= 0 && y < size.height;
      const int64_t input_line = (image * size.depth + z) * size.height + y;
      for (int64_t j = 0; j < runs_per_row_; ++j, entries += rows.size()) {
        const int64_t x = first_x * step - conv_.padding.width + j * filter.dilation.width;
        int64_t begin = 0;
        int64_t end = is_inside ? count : 0;
        for (int64_t p = end; p < count; ++p) entries[p] = zeros_;
        while (begin < end && x + begin * step < 0) entries[begin++] = zeros_;
        while (begin < end && x + (end - 1) * step >= size.width) entries[--end] = zeros_;
        const int64_t first = (input_line * size.width + x) * pixel_stride;
        for (int64_t p = begin; p < end; ++p)
          entries[p] = input + (first + p * step * pixel_stride);
      }
    }
  }
  return {.stride = rows.size(),
          .indirection = table,
          .segments = filter.kernel.lines() * runs_per_row_,
          .depth = depth_};
}

void convolve_direct(const ConvParams& conv, Workspace& workspace) {
  const ConvFilter& filter = conv.filter;
  const int64_t m = conv.batch * conv.output_size.volume();
  const int64_t n = filter.group_outputs();
  const int64_t k = window_size(filter);
  const int64_t padded_n = round_up(n, kPanelWidth);
  const int64_t num_threads =
      useful_workers(static_cast<double>(m) * padded_n * k * filter.groups, workspace.workers());
  const GemmKernel& kernel = real_gemm_kernel(conv.in_bfloat16(), {m, n, k});
  const BlockGrid grid = kernel.split({m, n, k, filter.groups}, num_threads);
  const BlockMultiplier multiplier(
      kernel,
      {.block = {grid.row_split.largest(), grid.column_split.largest(), k},
       .rounds_output = conv.output_is_paired},
      workspace);
  const WindowMatrix windows(conv, grid.row_split.largest(), workspace);
  for_each_block(grid, workspace, [&](int64_t group, int64_t index, int worker) {
    const IndexRange rows = grid.rows(index);
    const IndexRange columns = grid.columns(index);
    const int64_t channel = group * n + columns.begin;
    const float* weights = conv.packed_filter + (group * padded_n + columns.begin) * k;
    multiplier.multiply(
        {.rows = rows.size(),
         .columns = columns.size(),
         .a = windows.view(group, rows, worker),
         .packed_b = weights,
         .c = conv.output + rows.begin * conv.output_stride + multiplier.output_offset(channel),
         .c_stride = conv.output_stride,
         .epilogue = conv.epilogue.at(rows.begin, channel),
         .prefetch_b = group + 1 < filter.groups
                           ? weights + padded_n * k
                           : upcoming_weights(grid, index, k, conv.packed_filter)},
        worker);
  });
}

}  // namespace kiln::cpu
