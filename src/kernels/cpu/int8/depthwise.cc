#include "kernels/cpu/int8/depthwise.h"

#include <algorithm>

#include "common/base/integer.h"
#include "common/base/memory.h"
#include "kernels/cpu/int8/format.h"
#include "kernels/cpu/int8/requantize.h"
#include "kernels/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/int8/depthwise.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/int8/bytes-inl.h"

// The arithmetic is in floats, where a tap takes one instruction and no shuffles. It is exact, with
// or without fused multiply-adds, because every product and sum is an integer below 2^24.

#ifndef KILN_INTEGER_DEPTHWISE_ONCE
#define KILN_INTEGER_DEPTHWISE_ONCE
namespace kiln::cpu {
namespace {

/// A rectangle of one image of the output, whose sums fill a tile line after line.
struct Patch {
  const IntegerConv& conv;
  const float* weights;
  int64_t tap_stride;
  const int32_t* initial_sums;
  /// Zero points, as many as a line of the input has bytes.
  const uint8_t* padding_line;

  const uint8_t* image = nullptr;
  Extent corner;
  Extent size;

  /// The line of the input under row `tap` of the kernel, for line `y` of the patch.
  const uint8_t* input_line(int64_t y, int64_t tap) const {
    const int64_t line = (corner.height + y) * conv.filter.stride.height - conv.padding.height +
                         tap * conv.filter.dilation.height;
    if (line < 0 || line >= conv.input_size.height) return padding_line;
    return image + line * conv.input_size.width * conv.input_stride;
  }

  int64_t left() const { return corner.width * conv.filter.stride.width - conv.padding.width; }
};

}  // namespace
}  // namespace kiln::cpu
#endif

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

/// The low bits of this float, after adding an integer of less than 2^22 in size, are that integer.
constexpr float kOrigin = 0x1.8p23f;
/// So many products of a byte and a weight stay below 2^22.
constexpr int kMaxTapsAtOnce = 64;

HWY_INLINE Ints from_origin(Floats sum) {
  return hn::Sub(hn::BitCast(IntTag(), sum), hn::BitCast(IntTag(), splat(kOrigin)));
}

/// Serves any filter, for one vector of channels.
template <class Part>
HWY_INLINE void sum_taps(const Patch& patch, int64_t channel, int32_t* sums, Part part) {
  const ConvFilter filter = patch.conv.filter;
  const int64_t pixel_stride = patch.conv.input_stride;
  const uint64_t width = patch.conv.input_size.width;
  const int64_t pixels = patch.size.width, left = patch.left();
  const Floats padding = splat(patch.conv.input_scale.zero_point);
  for (int64_t y = 0; y < patch.size.height; ++y, sums += pixels * kSumColumns) {
    for (int64_t p = 0; p < pixels; ++p) {
      store_ints(load_ints(patch.initial_sums + channel), sums + p * kSumColumns);
    }
    for (int64_t i = 0; i < filter.kernel.height; ++i) {
      const uint8_t* line = patch.input_line(y, i) + channel;
      const float* taps = patch.weights + i * filter.kernel.width * patch.tap_stride + channel;
      for (int64_t first = 0; first < filter.kernel.width; first += kMaxTapsAtOnce) {
        const int64_t end = std::min(first + kMaxTapsAtOnce, filter.kernel.width);
        for (int64_t p = 0; p < pixels; ++p) {
          Floats sum = splat(kOrigin);
          for (int64_t j = first; j < end; ++j) {
            const uint64_t x = left + p * filter.stride.width + j * filter.dilation.width;
            const Floats input =
                x < width ? to_floats(load_bytes(line + x * pixel_stride, part)) : padding;
            sum = hn::MulAdd(input, load(taps + j * patch.tap_stride), sum);
          }
          int32_t* total = sums + p * kSumColumns;
          store_ints(hn::Add(load_ints(total), from_origin(sum)), total);
        }
      }
    }
  }
}

/// Moves a square window along `kLines` lines from `y` on, for each of `vectors` vectors of
/// channels. Each column of the input is converted once, and added to all the sums that are open.
template <int kSide, int kStride, int kLines>
void slide(const Patch& patch, int64_t y, int64_t channel, int64_t vectors, int32_t* sums) {
  static_assert(kSide * kSide <= kMaxTapsAtOnce);
  constexpr int kOpen = (kSide + kStride - 1) / kStride;
  constexpr int kInputLines = kSide + (kLines - 1) * kStride;
  const uint8_t* lines[kInputLines];
  for (int i = 0; i < kInputLines; ++i) lines[i] = patch.input_line(y, i);
  const int64_t pixel_stride = patch.conv.input_stride, pixels = patch.size.width;
  const uint64_t line_size = patch.conv.input_size.width * pixel_stride;
  const int64_t left = patch.left() * pixel_stride;
  const Floats padding = splat(patch.conv.input_scale.zero_point);

  for (; vectors > 0; --vectors, channel += kLanes, sums += kLanes) {
    Floats taps[kSide * kSide];
    const float* weights = patch.weights + channel;
    HWY_UNROLL(49)
    for (int t = 0; t < kSide * kSide; ++t) taps[t] = load(weights + t * patch.tap_stride);
    const Ints start = hn::Add(load_ints(patch.initial_sums + channel), from_origin(zeros()));

    // The newest pixel's sum is at index 0.
    Floats open[kLines][kOpen];
    for (auto& line : open) std::fill_n(line, kOpen, zeros());
    int64_t offset = left + channel;
    int32_t* to = sums + y * pixels * kSumColumns;
    for (int64_t x = 1 - kOpen; x < pixels; ++x) {
      HWY_UNROLL(2)
      for (int l = 0; l < kLines; ++l) {
        HWY_UNROLL(8)
        for (int m = kOpen - 1; m >= 0; --m) open[l][m] = m > 0 ? open[l][m - 1] : splat(kOrigin);
      }
      HWY_UNROLL(2)
      for (int phase = 0; phase < kStride; ++phase, offset += pixel_stride) {
        Floats column[kInputLines];
        if (HWY_LIKELY(static_cast<uint64_t>(offset) < line_size)) {
          HWY_UNROLL(8)
          for (int i = 0; i < kInputLines; ++i)
            column[i] = to_floats(load_bytes(lines[i] + offset));
        } else {
          HWY_UNROLL(8)
          for (int i = 0; i < kInputLines; ++i) column[i] = padding;
        }
        HWY_UNROLL(16)
        for (int row = 0; row < kSide * kLines; ++row) {
          const int i = row / kLines, l = row % kLines;
          HWY_UNROLL(8)
          for (int j = phase; j < kSide; j += kStride) {
            Floats& sum = open[l][j / kStride];
            sum = hn::MulAdd(column[l * kStride + i], taps[i * kSide + j], sum);
          }
        }
      }
      if (x < 0) continue;
      HWY_UNROLL(2)
      for (int l = 0; l < kLines; ++l) {
        store_ints(hn::Add(hn::BitCast(IntTag(), open[l][kOpen - 1]), start),
                   to + l * pixels * kSumColumns);
      }
      to += kSumColumns;
    }
  }
}

using Slide = void (*)(const Patch&, int64_t, int64_t, int64_t, int32_t*);

/// For one line, and for two. Either may be null.
struct Slides {
  Slide single = nullptr;
  Slide pair = nullptr;
};

Slides choose_slides([[maybe_unused]] const ConvFilter& filter) {
  // Processors that lack fused multiply-adds are too rare to be worth the time to build these.
  if constexpr (kLanes >= 8 || (kLanes > 1 && !HWY_ARCH_X86)) {
    const auto is = [&](int64_t side, int64_t stride) {
      return filter.kernel == Extent{side, side} && filter.stride == Extent{stride, stride} &&
             filter.dilation == Extent();
    };
    if (is(3, 1)) return {slide<3, 1, 1>, slide<3, 1, 2>};
    if (is(3, 2)) return {slide<3, 2, 1>};
    if (is(5, 1)) return {slide<5, 1, 1>};
    if (is(5, 2)) return {slide<5, 2, 1>};
    if (is(7, 1)) return {slide<7, 1, 1>};
  }
  return {};
}

}  // namespace

void sum_patch(const Patch& patch, int64_t channel, int64_t channels, int32_t* sums) {
  const Slides slides = choose_slides(patch.conv.filter);
  const int64_t vectors = slides.single ? channels / kLanes : 0;
  for (int64_t y = 0; vectors > 0 && y < patch.size.height;) {
    const bool pairs = slides.pair && y + 1 < patch.size.height;
    (pairs ? slides.pair : slides.single)(patch, y, channel, vectors, sums);
    y += pairs ? 2 : 1;
  }
  const int64_t done = vectors * kLanes;
  for_each_vector(channels - done, [&](int64_t i, auto part) KILN_SIMD_LAMBDA {
    sum_taps(patch, channel + done + i, sums + done + i, part);
  });
}

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

void integer_convolve_depthwise(const IntegerConv& conv, Workspace& workspace) {
  // Some microseconds on Skylake-SP.
  constexpr int64_t kMultiplyAddsPerGrain = 50'000;
  const IntegerLayout layout(conv.filter);
  const PreparedEpilogue prepared(conv, nullptr, workspace);
  const int64_t channels = conv.filter.groups;
  const int64_t line_size = std::max<int64_t>(conv.input_size.width, 1) * conv.input_stride;
  uint8_t* padding_line = workspace.scratch<uint8_t>(line_size);
  std::fill_n(padding_line, line_size, conv.input_scale.zero_point);

  // A patch is an even number of lines tall, since pairs share their loads.
  const Extent size = conv.output_size;
  const int64_t across = ceil_div(size.width, kSumRows / 2);
  const int64_t width = ceil_div(size.width, across);
  const int64_t height = kSumRows / width / 2 * 2;
  const int64_t down = ceil_div(size.height, height);
  const int64_t blocks = ceil_div(channels, kSumColumns);
  const auto kernel = KILN_DISPATCH(sum_patch);

  const auto run_patches = [&](int64_t begin, int64_t end, int) {
    alignas(kAlignment) int32_t sums[kSumRows * kSumColumns];
    Patch patch = {conv, packed_part<float>(conv.packed_filter, layout.weights),
                   layout.padded_channels, prepared.initial_sums, padding_line};
    for (int64_t index = begin / blocks; index * blocks < end; ++index) {
      const int64_t image = index / across / down;
      patch.image = conv.input + image * conv.input_size.area() * conv.input_stride;
      patch.corner = {index / across % down * height, index % across * width};
      patch.size = {std::min(height, size.height - patch.corner.height),
                    std::min(width, size.width - patch.corner.width)};
      const int64_t pixel =
          (image * size.height + patch.corner.height) * size.width + patch.corner.width;
      // Whole lines follow one another in the output too.
      const int64_t run = across == 1 ? patch.size.area() : patch.size.width;
      const int64_t last = std::min(end - index * blocks, blocks);
      for (int64_t block = std::max<int64_t>(begin - index * blocks, 0); block < last; ++block) {
        const int64_t channel = block * kSumColumns;
        const int64_t count = std::min(channels - channel, kSumColumns);
        kernel(patch, channel, count, sums);
        for (int64_t y = 0; y * run < patch.size.area(); ++y) {
          prepared.finish(
              {sums + y * run * kSumColumns, pixel + y * size.width, run, channel, count});
        }
      }
    }
  };
  const int64_t cost =
      std::min(height, size.height) * width * std::min(channels, kSumColumns) * layout.depth;
  workspace.parallel_ranges(conv.batch * down * across * blocks,
                            ceil_div(kMultiplyAddsPerGrain, cost), run_patches);
}

}  // namespace kiln::cpu
#endif
