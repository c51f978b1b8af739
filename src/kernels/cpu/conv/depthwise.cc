#include "kernels/cpu/conv/depthwise.h"

#include <algorithm>

#include "common/base/integer.h"
#include "kernels/cpu/gemm/packing.h"
#include "kernels/cpu/nn/elementwise.h"
#include "kernels/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv/depthwise.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/gemm/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

/// Adjacent output pixels that are summed together, and share the loads of their inputs. With five
/// weights and an input, their sums fit in 16 registers.
constexpr int kPixels = 8;

/// Sums `kPixels` pixels for every channel, and writes the first `count`. The kernel is `rows`
/// rows of `kTaps` adjacent taps. For each, `table` points to `shift` elements before the pixels
/// under all the windows.
template <int kTaps, int kStride>
HWY_INLINE void sum_pixels(const float* const* table, int64_t shift, int64_t rows,
                           const float* weights, int64_t channels, const OutputWriter& writer,
                           int64_t first, int64_t count) {
  constexpr int kSpan = (kPixels - 1) * kStride + kTaps;
  for_each_vector(channels, [&](int64_t channel, auto part) KILN_SIMD_LAMBDA {
    Floats sums[kPixels];
    const Floats bias = writer.bias(channel, part);
    HWY_UNROLL(8)
    for (int i = 0; i < kPixels; ++i) sums[i] = bias;

    const int64_t lane = channel & (kPanelWidth - 1);
    const float* weight = weights + (channel - lane) * rows * kTaps + lane;
    for (int64_t row = 0; row < rows; ++row, weight += kTaps * kPanelWidth) {
      Floats taps[kTaps];
      HWY_UNROLL(8)
      for (int t = 0; t < kTaps; ++t) taps[t] = load(weight + t * kPanelWidth);
      HWY_UNROLL(32)
      for (int x = 0; x < kSpan; ++x) {
        const Floats input = in_register(part.load(table[row * kSpan + x] + (shift + channel)));
        HWY_UNROLL(8)
        for (int t = 0; t < kTaps; ++t) {
          const int i = (x - t) / kStride;
          if (x >= t && (x - t) % kStride == 0 && i < kPixels) {
            sums[i] = hn::MulAdd(input, taps[t], sums[i]);
          }
        }
      }
    }
    writer.write(sums, count, first, channel, part);
  });
}

/// The line under row `i` of the kernel, or null if that is padding.
HWY_INLINE const float* input_line(const ConvParams& conv, const DepthwiseLine& line, int64_t i) {
  const ConvFilter& filter = conv.filter;
  int64_t y = line.y * filter.stride.height - conv.padding.height + i * filter.dilation.height;
  if (y < 0 || y >= conv.input_size.height) return nullptr;
  if (y >= line.input_lines) y %= line.input_lines;
  return line.input + y * conv.input_size.width * conv.input_stride;
}

/// With one tap to a row, each tap of the kernel counts as a row, which serves any filter.
template <int kTaps, int kStride>
void sum_line(const ConvParams& conv, const DepthwiseLine& line, const float* zero_pixel,
              const float** table) {
  constexpr int kSpan = (kPixels - 1) * kStride + kTaps;
  const ConvFilter& filter = conv.filter;
  const int64_t width = conv.input_size.width;
  const int64_t pixel_stride = conv.input_stride;
  const int64_t splits = kTaps == 1 ? filter.kernel.width : 1;
  const int64_t step = kTaps == 1 ? filter.stride.width : 1;
  const int64_t rows = filter.kernel.height * splits;

  const float** inputs = table + rows * kSpan;
  for (int64_t i = 0; i < filter.kernel.height; ++i) inputs[i] = input_line(conv, line, i);

  const OutputWriter writer(line.epilogue, line.output, conv.output_stride);
  // Tells whether the table is free of padding.
  const auto fill_table = [&](int64_t first) {
    bool is_inside = true;
    const float** entries = table;
    for (int64_t i = 0; i < filter.kernel.height; ++i) {
      const float* input = inputs[i];
      for (int64_t j = 0; j < splits; ++j, entries += kSpan) {
        const int64_t left =
            first * filter.stride.width - conv.padding.width + j * filter.dilation.width;
        if (input && left >= 0 && left + (kSpan - 1) * step < width) {
          for (int p = 0; p < kSpan; ++p) entries[p] = input + (left + p * step) * pixel_stride;
          continue;
        }
        is_inside = false;
        const uint64_t limit = input ? width : 0;
        for (int p = 0; p < kSpan; ++p) {
          const uint64_t x = left + p * step;
          entries[p] = x < limit ? input + x * pixel_stride : zero_pixel;
        }
      }
    }
    return is_inside;
  };

  // Until the windows reach the right edge, a table without padding only needs to be shifted.
  const int64_t last_tap = (splits - 1) * filter.dilation.width + (kSpan - 1) * step;
  bool can_shift = false;
  int64_t shift = 0;
  for (int64_t first = line.begin; first < line.end; first += kPixels) {
    if (can_shift && first * filter.stride.width - conv.padding.width + last_tap < width) {
      shift += kPixels * filter.stride.width * pixel_stride;
    } else {
      can_shift = fill_table(first);
      shift = 0;
    }
    sum_pixels<kTaps, kStride>(table, shift, rows, conv.packed_filter, filter.groups, writer, first,
                               line.end - first);
  }
}

/// Slides a square window along `kLines` lines, for one vector of channels at a time. The weights
/// stay in registers, and each column of the input is loaded once, for all the sums that it is part
/// of. Several lines must have no stride or dilation between them.
template <int kSide, int kStride, int kLines = 1>
void slide_along_lines(const ConvParams& conv, const DepthwiseLine& line, const float* zero_line) {
  constexpr int kOpenSums = (kSide + kStride - 1) / kStride;
  constexpr int kInputLines = kSide + kLines - 1;
  const int64_t pixel_stride = conv.input_stride;
  const int64_t output_stride = conv.output_stride;
  const int64_t output_line_size = conv.output_size.width * output_stride;
  const uint64_t line_size = conv.input_size.width * pixel_stride;
  const int64_t start = (line.begin * kStride - conv.padding.width) * pixel_stride;
  const int64_t pixels = line.end - line.begin;
  const float* inputs[kInputLines];
  for (int i = 0; i < kInputLines; ++i) {
    const float* input = input_line(conv, line, i);
    inputs[i] = input ? input : zero_line;
  }
  const Floats lo = splat(line.epilogue.lo);
  const Floats hi = splat(line.epilogue.hi);

  for_each_vector(conv.filter.groups, [&](int64_t channel, auto part) KILN_SIMD_LAMBDA {
    const int64_t lane = channel & (kPanelWidth - 1);
    const float* weights = conv.packed_filter + (channel - lane) * kSide * kSide + lane;
    Floats taps[kSide * kSide];
    HWY_UNROLL(32)
    for (int t = 0; t < kSide * kSide; ++t) taps[t] = load(weights + t * kPanelWidth);
    const Floats bias = line.epilogue.bias ? part.load(line.epilogue.bias + channel) : zeros();

    // In each line, a step opens the sum of a new pixel at index 0, and completes the last.
    Floats sums[kLines][kOpenSums];
    for (auto& open : sums) {
      for (Floats& sum : open) sum = bias;
    }
    int64_t offset = start + channel;
    const auto add_column = [&](int first_tap) KILN_SIMD_LAMBDA {
      HWY_UNROLL(8)
      for (int i = 0; i < kInputLines; ++i) {
        const Floats input = in_register(part.load(inputs[i] + offset));
        HWY_UNROLL(2)
        for (int y = 0; y < kLines; ++y) {
          if (i < y || i - y >= kSide) continue;
          HWY_UNROLL(8)
          for (int x = first_tap; x < kSide; x += kStride) {
            Floats& sum = sums[y][x / kStride];
            sum = hn::MulAdd(input, taps[(i - y) * kSide + x], sum);
          }
        }
      }
    };
    const auto step = [&]() KILN_SIMD_LAMBDA {
      HWY_UNROLL(2)
      for (int y = 0; y < kLines; ++y) {
        HWY_UNROLL(8)
        for (int m = kOpenSums - 1; m > 0; --m) sums[y][m] = sums[y][m - 1];
        sums[y][0] = bias;
      }
      HWY_UNROLL(2)
      for (int j = 0; j < kStride; ++j, offset += pixel_stride) {
        if (HWY_LIKELY(static_cast<uint64_t>(offset) < line_size)) add_column(j);
      }
    };
    HWY_UNROLL(8)
    for (int m = 1; m < kOpenSums; ++m) step();
    float* output = line.output + line.begin * output_stride + channel;
    for (int64_t x = 0; x < pixels; ++x, output += output_stride) {
      step();
      HWY_UNROLL(2)
      for (int y = 0; y < kLines; ++y) {
        part.store(clamp(sums[y][kOpenSums - 1], lo, hi), output + y * output_line_size);
      }
    }
  });
}

}  // namespace

void depthwise_line(const ConvParams& conv, const DepthwiseLine& line, const float* padding,
                    const float** table) {
  if constexpr (kLanes == 16) {
    if (line.lines == 2) return slide_along_lines<3, 1, 2>(conv, line, padding);
  }
  // Processors that lack fused multiply-adds are too rare to be worth the time to build these.
  if constexpr (kLanes >= 8 || (kLanes > 1 && !HWY_ARCH_X86)) {
    const int64_t taps = conv.filter.dilation.width == 1 ? conv.filter.kernel.width : 0;
    const int64_t stride = conv.filter.stride.width;
    // Pixels this far apart share a few sets of the cache, so a vector that is half a cache line
    // would slide along the line only to evict the other halves.
    constexpr int64_t kAliasingStride = 128;
    const bool evicts = kLanes < 16 && conv.input_stride % kAliasingStride == 0 &&
                        conv.input_size.width > 2 * kPixels;
    if (taps == conv.filter.kernel.height && !line.epilogue.residual && !evicts) {
      if (taps == 3 && stride == 1) return slide_along_lines<3, 1>(conv, line, padding);
      if (taps == 3 && stride == 2) return slide_along_lines<3, 2>(conv, line, padding);
      if constexpr (kLanes == 16) {
        if (taps == 5 && stride == 1) return slide_along_lines<5, 1>(conv, line, padding);
        if (taps == 5 && stride == 2) return slide_along_lines<5, 2>(conv, line, padding);
      }
    }
    if (taps == 3 && stride == 1) return sum_line<3, 1>(conv, line, padding, table);
    if (taps == 3 && stride == 2) return sum_line<3, 2>(conv, line, padding, table);
    if (taps == 5 && stride == 1) return sum_line<5, 1>(conv, line, padding, table);
    if (taps == 5 && stride == 2) return sum_line<5, 2>(conv, line, padding, table);
    if (taps == 7 && stride == 1) return sum_line<7, 1>(conv, line, padding, table);
  }
  sum_line<1, 1>(conv, line, padding, table);
}

/// Two lines share half of their loads, given the registers for it.
int64_t depthwise_lines_at_once(const ConvParams& conv) {
  const ConvFilter& filter = conv.filter;
  const bool can_pair = kLanes == 16 && filter.kernel == Extent{3, 3} &&
                        filter.stride == Extent() && filter.dilation == Extent() &&
                        !conv.epilogue.residual;
  return can_pair ? 2 : 1;
}

/// The pointers that `depthwise_line` needs room for.
int64_t depthwise_table_size(const ConvFilter& filter) {
  return filter.kernel.area() * kPixels + filter.kernel.height;
}

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

bool is_common_depthwise(const ConvFilter& filter) {
  const int64_t taps = filter.kernel.width, stride = filter.stride.width;
  return filter.input_channels == filter.groups && filter.output_channels == filter.groups &&
         filter.kernel.depth == 1 && filter.dilation.width == 1 &&
         (taps == 3 || taps == 5 ? stride <= 2 : taps == 7 && stride == 1);
}

int64_t packed_depthwise_size(const ConvFilter& filter) {
  return packed_matrix_size(checked_mul(filter.kernel.volume(), filter.group_inputs()),
                            filter.output_channels);
}

void pack_depthwise(const ConvFilter& filter, const float* weights, FilterStrides strides,
                    float* packed) {
  for (int64_t channel = 0; channel < filter.output_channels; channel += kPanelWidth) {
    for (int64_t y = 0; y < filter.kernel.lines(); ++y) {
      for (int64_t input = 0; input < filter.group_inputs(); ++input) {
        pack_matrix(filter.kernel.width, std::min(filter.output_channels - channel, kPanelWidth),
                    weights + channel * strides.output + input * strides.input + y * strides.y,
                    {strides.x, strides.output}, packed);
        packed += filter.kernel.width * kPanelWidth;
      }
    }
  }
}

DepthwiseRunner::DepthwiseRunner(const ConvParams& conv, Workspace& workspace)
    : conv_(conv),
      lines_at_once_(KILN_DISPATCH(depthwise_lines_at_once)(conv)),
      tables_(workspace.scratch_per_worker<const float*>(
          KILN_DISPATCH(depthwise_table_size)(conv.filter))) {
  // A square window may slide along a whole line of padding.
  const bool is_square = conv.filter.kernel.height == conv.filter.kernel.width;
  const int64_t size =
      std::max(conv.filter.groups, is_square ? conv.input_size.width * conv.input_stride : 0);
  zeros_ = workspace.scratch<float>(size);
  std::fill_n(zeros_, size, 0.0f);
}

void DepthwiseRunner::run(const DepthwiseLine& line, int worker) const {
  KILN_DISPATCH(depthwise_line)(conv_, line, zeros_, tables_[worker]);
  for (int64_t i = 0; i < line.lines && line.epilogue.post; ++i) {
    const int64_t first = i * conv_.output_size.width + line.begin;
    apply_in_place(*line.epilogue.post, line.output + first * conv_.output_stride,
                   line.end - line.begin, conv_.filter.groups, conv_.output_stride);
  }
}

void convolve_depthwise(const ConvParams& conv, Workspace& workspace) {
  // Long lines are cut, so that a 1-D signal is shared among threads and stays in cache for `post`.
  constexpr int64_t kPiecePixels = 128;
  constexpr int64_t kMultiplyAddsPerGrain = 50'000;
  const Extent size = conv.output_size;
  const int64_t pieces = ceil_div(size.width, kPiecePixels);
  const DepthwiseRunner runner(conv, workspace);
  const int64_t lines = runner.lines_at_once();
  const int64_t rows = ceil_div(size.height, lines);
  const int64_t piece_cost =
      lines * std::min(size.width, kPiecePixels) * packed_depthwise_size(conv.filter);
  const auto run_pieces = [&](int64_t begin, int64_t end, int worker) {
    for (int64_t piece = begin; piece < end; ++piece) {
      const int64_t image = piece / pieces / rows;
      const int64_t y = piece / pieces % rows * lines;
      const int64_t x = piece % pieces * kPiecePixels;
      const int64_t pixel = (image * size.height + y) * size.width;
      runner.run({.input = conv.input + image * conv.input_size.area() * conv.input_stride,
                  .input_lines = conv.input_size.height,
                  .y = y,
                  .lines = std::min(lines, size.height - y),
                  .begin = x,
                  .end = std::min(x + kPiecePixels, size.width),
                  .output = conv.output + pixel * conv.output_stride,
                  .epilogue = conv.epilogue.at(pixel, 0)},
                 worker);
    }
  };
  workspace.parallel_ranges(conv.batch * rows * pieces, ceil_div(kMultiplyAddsPerGrain, piece_cost),
                            run_pieces);
}

}  // namespace kiln::cpu
#endif
