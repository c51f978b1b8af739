#include "kernels/cpu/conv/first_layer.h"

#include <algorithm>
#include <span>

#include "common/base/integer.h"
#include "kernels/cpu/gemm/packing.h"
#include "kernels/cpu/nn/elementwise.h"
#include "kernels/cpu/nn/transpose.h"
#include "kernels/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv/first_layer.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/gemm/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

/// The pixels of a tile at the end of a line.
constexpr int kTailPixels = 4;

/// Some adjacent channels of a piece of a line.
struct Columns {
  std::span<const int64_t> tap_offsets;
  const float* planes;
  const float* weights[2];  ///< For each vector.
  const OutputWriter& writer;
  int64_t channel;
  int64_t pixels;
};

/// Sums `kPixels` pixels from `first` on, and writes those that exist. `last` accesses the last
/// vector.
template <int kPixels, int kVectors, int kStride>
HWY_INLINE void sum_tile(const Columns& columns, int64_t first, auto last) {
  const OutputWriter& writer = columns.writer;
  const int64_t last_channel = columns.channel + (kVectors - 1) * kLanes;
  Floats sums[kVectors][kPixels];
  HWY_UNROLL(2)
  for (int j = 0; j < kVectors; ++j) {
    const Floats bias = j + 1 < kVectors ? writer.bias(columns.channel, WholeVector())
                                         : writer.bias(last_channel, last);
    HWY_UNROLL(16)
    for (int i = 0; i < kPixels; ++i) sums[j][i] = bias;
  }

  const float* planes = columns.planes + first * kStride;
  int64_t row = 0;
  for (const int64_t offset : columns.tap_offsets) {
    const float* factors = planes;
    advance(factors, offset);
    Floats weights[kVectors];
    HWY_UNROLL(2)
    for (int j = 0; j < kVectors; ++j) weights[j] = load(columns.weights[j] + row);
    row += kPanelWidth;
    HWY_UNROLL(16)
    for (int i = 0; i < kPixels; ++i) {
      const Floats factor = splat(factors[i * kStride]);
      HWY_UNROLL(2)
      for (int j = 0; j < kVectors; ++j) sums[j][i] = hn::MulAdd(factor, weights[j], sums[j][i]);
    }
  }

  const int64_t count = columns.pixels - first;
  if (kVectors > 1) writer.write(sums[0], count, first, columns.channel, WholeVector());
  writer.write(sums[kVectors - 1], count, first, last_channel, last);
}

template <int kVectors, int kStride>
HWY_NOINLINE void sum_columns(const Columns columns, auto last) {
  constexpr int kPixels = kLanes == 16 || kVectors == 1 ? 12 : 6;
  int64_t first = 0;
  for (; columns.pixels - first > std::max(kPixels - kTailPixels, kTailPixels); first += kPixels) {
    sum_tile<kPixels, kVectors, kStride>(columns, first, last);
  }
  for (; first < columns.pixels; first += kTailPixels) {
    sum_tile<kTailPixels, kVectors, kStride>(columns, first, last);
  }
}

template <int kStride>
void sum_piece(const ConvParams& conv, Columns columns) {
  const int64_t channels = conv.filter.output_channels;
  const auto weights_at = [&](int64_t channel) {
    const int64_t lane = channel % kPanelWidth;
    return conv.packed_filter + (channel - lane) * std::ssize(columns.tap_offsets) + lane;
  };
  for (; columns.channel < channels; columns.channel += 2 * kLanes) {
    const int64_t left = channels - columns.channel;
    columns.weights[0] = weights_at(columns.channel);
    if (left <= kLanes) return sum_columns<1, kStride>(columns, PartialVector{left});
    columns.weights[1] = weights_at(columns.channel + kLanes);
    if (kLanes < 16 && left >= 2 * kLanes) {
      sum_columns<2, kStride>(columns, WholeVector());
    } else {
      sum_columns<2, kStride>(columns, PartialVector{std::min(left - kLanes, kLanes)});
    }
  }
}

}  // namespace

/// Also asks for what lies `ahead` of each element, which the processor would not foresee.
void copy_planes(int64_t planes, int64_t count, const float* from, int64_t from_stride, float* to,
                 int64_t to_stride, int64_t ahead) {
  for (int64_t plane = 0; plane < planes; ++plane) {
    const float* source = from + plane * from_stride;
    float* target = to + plane * to_stride;
    for_each_vector(count, [&](int64_t i, auto part) KILN_SIMD_LAMBDA {
      prefetch_to_l2(source + i, ahead * sizeof(float));
      part.store(part.load(source + i), target + i);
    });
  }
}

void first_layer_piece(const ConvParams& conv, std::span<const int64_t> tap_offsets,
                       const float* planes, int64_t pixels, const Epilogue& epilogue,
                       float* output) {
  const OutputWriter writer(epilogue, output, conv.output_stride);
  const Columns columns = {tap_offsets, planes, {}, writer, 0, pixels};
  conv.filter.stride.width == 1 ? sum_piece<1>(conv, columns) : sum_piece<2>(conv, columns);
}

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {
namespace {

// Measured on Skylake-SP.
constexpr int64_t kMaxChannels = 4;
/// Shorter lines fill tiles too poorly.
constexpr int64_t kMinWidth = 16;
/// The planes under so many pixels stay in the L1 cache. A multiple of every tile's pixels.
constexpr int64_t kPiecePixels = 120;
/// Bounds the planes of a dilated filter, which would mostly hold what no tap reads.
constexpr int64_t kMaxDilation = 8;

int64_t window_size(const ConvFilter& filter) {
  return filter.kernel.area() * filter.input_channels;
}

/// The input pixels along a line that so many output pixels read.
int64_t input_span(const ConvFilter& filter, int64_t pixels) {
  return (pixels - 1) * filter.stride.width + (filter.kernel.width - 1) * filter.dilation.width + 1;
}

}  // namespace

bool is_first_layer(const ConvParams& conv) {
  const ConvFilter& filter = conv.filter;
  return conv.algorithm == ConvAlgorithm::kDirect && filter.groups == 1 && conv.is_flat() &&
         filter.input_channels <= kMaxChannels && filter.stride.width <= 2 &&
         filter.dilation.width <= kMaxDilation && conv.output_size.width >= kMinWidth &&
         (filter.kernel.width > 1 || conv.input_is_planar);
}

FirstLayerRunner::FirstLayerRunner(const ConvParams& conv, Workspace& workspace)
    : conv_(conv),
      plane_stride_(round_up(input_span(conv.filter, kPiecePixels), kPanelWidth)),
      tap_offsets_(workspace.scratch<int64_t>(window_size(conv.filter))) {
  const ConvFilter& filter = conv.filter;
  const int64_t size = filter.kernel.height * filter.input_channels * plane_stride_;
  planes_ = workspace.scratch_per_worker<float>(size);
  // A tile that overhangs its piece reads on, and stale subnormals would slow it down.
  std::fill_n(planes_[0], planes_.stride * workspace.workers(), 0.0f);
  int64_t* offset = tap_offsets_;
  for (int64_t y = 0; y < filter.kernel.height; ++y) {
    for (int64_t x = 0; x < filter.kernel.width; ++x) {
      for (int64_t c = 0; c < filter.input_channels; ++c) {
        *offset++ = (y * filter.input_channels + c) * plane_stride_ + x * filter.dilation.width;
      }
    }
  }
}

/// The planes are [row of the kernel][channel][x].
void FirstLayerRunner::lay_out(int64_t line, int64_t first_pixel, int64_t pixels,
                               float* planes) const {
  const ConvFilter& filter = conv_.filter;
  const Extent size = conv_.input_size;
  const int64_t channels = filter.input_channels;
  const int64_t image = line / conv_.output_size.height;
  const int64_t top = line % conv_.output_size.height * filter.stride.height - conv_.padding.height;
  const int64_t left = first_pixel * filter.stride.width - conv_.padding.width;
  const int64_t span = input_span(filter, pixels);
  const int64_t before = std::clamp<int64_t>(-left, 0, span);
  const int64_t inside = std::clamp(size.width - left, before, span) - before;
  const bool has_planes = conv_.input_is_planar || conv_.input_stride == 1;

  for (int64_t i = 0; i < filter.kernel.height; ++i, planes += channels * plane_stride_) {
    const int64_t y = top + i * filter.dilation.height;
    const int64_t count = y >= 0 && y < size.height ? inside : 0;
    const int64_t pixel = y * size.width + left + before;
    for (int64_t c = 0; c < channels && count < span; ++c) {
      float* plane = planes + c * plane_stride_;
      if (before > 0) std::fill_n(plane, before, 0.0f);
      if (before + count < span) std::fill(plane + before + count, plane + span, 0.0f);
    }
    if (has_planes && count > 0) {
      // Only the last few rows lead to ones that the next line is the first to read.
      const bool is_fresh = i + filter.stride.height >= filter.kernel.height;
      KILN_DISPATCH(copy_planes)(
          channels, count, conv_.input + image * channels * size.area() + pixel, size.area(),
          planes + before, plane_stride_, is_fresh ? filter.stride.height * size.width : 0);
    }
    if (!has_planes && count > 0) {
      transpose_matrix(count, channels,
                       conv_.input + (image * size.area() + pixel) * conv_.input_stride,
                       conv_.input_stride, planes + before, plane_stride_);
    }
  }
}

void FirstLayerRunner::run(int64_t line, int64_t begin, int64_t end, float* output,
                           int worker) const {
  const std::span<const int64_t> tap_offsets(tap_offsets_, window_size(conv_.filter));
  for (int64_t first = begin; first < end; first += kPiecePixels) {
    const int64_t pixels = std::min(end - first, kPiecePixels);
    const Epilogue epilogue = conv_.epilogue.at(line * conv_.output_size.width + first, 0);
    float* piece = output + first * conv_.output_stride;
    lay_out(line, first, pixels, planes_[worker]);
    KILN_DISPATCH(first_layer_piece)(conv_, tap_offsets, planes_[worker], pixels, epilogue, piece);
    if (epilogue.post) {
      apply_in_place(*epilogue.post, piece, pixels, conv_.filter.output_channels,
                     conv_.output_stride);
    }
  }
}

void convolve_first_layer(const ConvParams& conv, Workspace& workspace) {
  constexpr int64_t kMultiplyAddsPerGrain = 100'000;
  const int64_t width = conv.output_size.width;
  const int64_t pieces = ceil_div(width, kPiecePixels);
  const int64_t piece_cost =
      std::min(width, kPiecePixels) * packed_filter_size(conv.filter, conv.algorithm);
  const FirstLayerRunner runner(conv, workspace);
  const auto run_pieces = [&](int64_t begin, int64_t end, int worker) {
    for (int64_t piece = begin; piece < end; ++piece) {
      const int64_t line = piece / pieces;
      const int64_t x = piece % pieces * kPiecePixels;
      runner.run(line, x, std::min(x + kPiecePixels, width),
                 conv.output + line * width * conv.output_stride, worker);
    }
  };
  workspace.parallel_ranges(conv.batch * conv.output_size.height * pieces,
                            ceil_div(kMultiplyAddsPerGrain, piece_cost), run_pieces);
}

}  // namespace kiln::cpu
#endif
