#include "kernels/cpu/int8/windows.h"

#include <algorithm>
#include <cstring>

#include "common/base/integer.h"
#include "kernels/cpu/int8/arrays.h"
#include "kernels/cpu/int8/format.h"

namespace kiln::cpu {
namespace {

/// Windows are gathered this many bytes at a time, which may run past their ends.
constexpr int64_t kChunk = 16;
/// With so few channels, finding each tap's pixel takes as long as multiplying it. Measured on
/// Zen 5.
constexpr int64_t kNarrowPixel = 32;
/// Of a copy, in bytes: some microseconds.
constexpr int64_t kCopyGrainBytes = 8192;

int64_t reach(int64_t outputs, int64_t stride, int64_t taps, int64_t dilation) {
  return (outputs - 1) * stride + (taps - 1) * dilation + 1;
}

}  // namespace

Uint8Windows::Uint8Windows(const IntegerConv& conv, int64_t max_rows, Workspace& workspace)
    : conv_(conv), channels_(conv.filter.group_inputs()), group_stride_(channels_) {
  const int64_t taps = conv.filter.kernel.area();
  const int64_t grain = taps == 1 ? kDepthGrain : 2 * kDepthGrain;
  if (conv.planar_input || channels_ == 0 || channels_ % grain != 0) {
    copy_input(workspace);
    if (taps > 1) {
      gathered_stride_ = round_up(checked_mul(taps, channels_), kChunk) + kChunk;
      gathered_ = workspace.scratch_per_worker<uint8_t>(checked_mul(max_rows, gathered_stride_));
    }
  } else if (channels_ <= kNarrowPixel && conv.filter.kernel.width > 1 &&
             conv.filter.dilation.width == 1) {
    copy_input(workspace);
    joined_taps_ = conv.filter.kernel.width;
  } else {
    uint8_t* pixel = workspace.scratch<uint8_t>(channels_);
    std::fill_n(pixel, channels_, conv.input_scale.zero_point);
    padding_pixel_ = pixel;
  }
  is_plain_matrix_ = taps == 1 && conv_.filter.stride == Extent() &&
                     conv_.padding == Extent{0, 0} && conv_.input_size == conv_.output_size;
  tables_ = workspace.scratch_per_worker<const uint8_t*>(max_rows * (gathered_stride_ ? 1 : taps));
}

/// The copy is [group][image][y][x][channel], and every window lies within it.
void Uint8Windows::copy_input(Workspace& workspace) {
  const ConvFilter& filter = conv_.filter;
  const Extent size = conv_.input_size;
  const Extent padded = {reach(conv_.output_size.height, filter.stride.height, filter.kernel.height,
                               filter.dilation.height),
                         reach(conv_.output_size.width, filter.stride.width, filter.kernel.width,
                               filter.dilation.width)};
  const int64_t left = std::min(conv_.padding.width, padded.width);
  const int64_t kept = std::min(size.width, padded.width - left);
  const int64_t line_size = checked_mul(padded.width, channels_);
  const int64_t group_lines = checked_mul(conv_.batch, padded.height);
  const int64_t lines = checked_mul(filter.groups, group_lines);
  uint8_t* copy = workspace.scratch<uint8_t>(checked_add(checked_mul(lines, line_size), kChunk));
  std::fill_n(copy + lines * line_size, kChunk, 0);

  const auto copy_lines = [&](int64_t begin, int64_t end, int) {
    for (int64_t line = begin; line < end; ++line) {
      uint8_t* to = copy + line * line_size;
      const int64_t y = line % padded.height - conv_.padding.height;
      const bool is_inside = y >= 0 && y < size.height;
      std::fill_n(to, is_inside ? left * channels_ : line_size, conv_.input_scale.zero_point);
      if (!is_inside) continue;
      std::fill(to + (left + kept) * channels_, to + line_size, conv_.input_scale.zero_point);
      const int64_t image = line % group_lines / padded.height;
      const int64_t channel = line / group_lines * channels_;
      to += left * channels_;
      if (conv_.planar_input) {
        const int64_t plane = image * filter.input_channels + channel;
        quantize_planes(conv_.planar_input + plane * size.area() + y * size.width, size.area(),
                        channels_, kept, conv_.input_scale, to);
        continue;
      }
      const int64_t stride = conv_.input_stride;
      const uint8_t* from = conv_.input + (image * size.height + y) * size.width * stride + channel;
      if (stride == channels_) {
        std::copy_n(from, kept * channels_, to);
        continue;
      }
      for (int64_t x = 0; x < kept; ++x) {
        std::copy_n(from + x * stride, channels_, to + x * channels_);
      }
    }
  };
  if (line_size > 0)
    workspace.parallel_ranges(lines, ceil_div(kCopyGrainBytes, line_size), copy_lines);

  conv_.input = copy;
  conv_.input_stride = channels_;
  conv_.input_size = padded;
  conv_.padding = {0, 0};
  group_stride_ = group_lines * line_size;
}

Uint8Windows::Stretch Uint8Windows::stretch_at(int64_t row, int64_t end) const {
  const Extent size = conv_.output_size;
  const int64_t line = row / size.width, x = row % size.width;
  return {.image = line / size.height,
          .top = line % size.height * conv_.filter.stride.height - conv_.padding.height,
          .left = x * conv_.filter.stride.width - conv_.padding.width,
          .count = std::min(end - row, size.width - x)};
}

void Uint8Windows::point_to_taps(const uint8_t* input, Stretch stretch, const uint8_t** table,
                                 int64_t table_stride) const {
  const ConvFilter filter = conv_.filter;
  const Extent size = conv_.input_size;
  const int64_t pixel_stride = conv_.input_stride;
  const uint8_t* padding = padding_pixel_;
  for (int64_t i = 0; i < filter.kernel.height; ++i) {
    const int64_t y = stretch.top + i * filter.dilation.height;
    const int64_t line = (stretch.image * size.height + y) * size.width, step = filter.stride.width;
    for (int64_t j = 0; j < filter.kernel.width; j += joined_taps_, table += table_stride) {
      const int64_t x = stretch.left + j * filter.dilation.width;
      int64_t begin = 0, end = y >= 0 && y < size.height ? stretch.count : 0;
      std::fill(table + end, table + stretch.count, padding);
      while (begin < end && x + begin * step < 0) table[begin++] = padding;
      while (begin < end && x + (end - 1) * step >= size.width) table[--end] = padding;
      const int64_t first = (line + x) * pixel_stride, distance = step * pixel_stride;
      for (int64_t p = begin; p < end; ++p) table[p] = input + (first + p * distance);
    }
  }
}

/// Each piece of a window overwrites what the one before it copied too much.
void Uint8Windows::gather(const uint8_t* input, Stretch stretch, uint8_t* rows) const {
  const ConvFilter& filter = conv_.filter;
  const int64_t joined = filter.dilation.width == 1 ? filter.kernel.width : 1;
  const int64_t piece = joined * channels_;
  const int64_t from_step = filter.stride.width * channels_, to_step = gathered_stride_;
  for (int64_t i = 0; i < filter.kernel.height; ++i) {
    const int64_t y = stretch.top + i * filter.dilation.height;
    const int64_t line = (stretch.image * conv_.input_size.height + y) * conv_.input_size.width;
    for (int64_t j = 0; j < filter.kernel.width; j += joined, rows += piece) {
      const uint8_t* first = input + (line + stretch.left + j * filter.dilation.width) * channels_;
      for (int64_t done = 0; done < piece; done += kChunk) {
        for (int64_t p = 0; p < stretch.count; ++p) {
          std::memcpy(rows + done + p * to_step, first + done + p * from_step, kChunk);
        }
      }
    }
  }
}

Uint8Rows Uint8Windows::view(int64_t group, IndexRange rows, int worker) const {
  const uint8_t* input = conv_.input + group * group_stride_;
  const uint8_t** table = tables_[worker];
  const auto evenly_spaced = [&](const uint8_t* first, int64_t stride, int64_t depth) {
    for (int64_t i = 0; i < rows.size(); ++i) table[i] = first + i * stride;
    return Uint8Rows{.indirection = table, .depth = depth};
  };
  if (is_plain_matrix_) {
    return evenly_spaced(input + rows.begin * conv_.input_stride, conv_.input_stride, channels_);
  }

  for (int64_t done = 0; done < rows.size();) {
    const Stretch stretch = stretch_at(rows.begin + done, rows.end);
    if (gathered_stride_) {
      gather(input, stretch, gathered_[worker] + done * gathered_stride_);
    } else {
      point_to_taps(input, stretch, table + done, rows.size());
    }
    done += stretch.count;
  }
  const int64_t taps = conv_.filter.kernel.area();
  if (gathered_stride_) return evenly_spaced(gathered_[worker], gathered_stride_, taps * channels_);
  return {.indirection = table,
          .stride = rows.size(),
          .segments = taps / joined_taps_,
          .depth = joined_taps_ * channels_};
}

}  // namespace kiln::cpu
