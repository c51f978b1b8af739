#include "kernels/cpu/int8/winograd.h"

#include <algorithm>

#include "common/base/integer.h"
#include "common/base/memory.h"
#include "kernels/cpu/gemm/blocking.h"
#include "kernels/cpu/int8/format.h"
#include "kernels/cpu/int8/requantize.h"
#include "kernels/cpu/simd/addressing.h"
#include "kernels/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/int8/winograd.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/int8/dot-inl.h"

// The transforms are the usual ones, for the points 0, 1, -1, 2, -2 and infinity, but with that of
// the weights multiplied by 24 along each axis. Transformed inputs and weights then fit in 16 bits,
// and the result is 576 times the sum, modulo 2^32. That determines any sum within 2^25 of zero.

#ifndef KILN_INTEGER_WINOGRAD_ONCE
#define KILN_INTEGER_WINOGRAD_ONCE
namespace kiln::cpu {
namespace {

constexpr int kTileSide = 4;
constexpr int kWindowSide = 6;
constexpr int kPoints = kWindowSide * kWindowSide;

// Transformed values are pairs of 16 bits: the even channels of a quad, or the odd ones.
/// Transformed inputs are [chunk][tile][point][pair], with so many channels in a chunk.
constexpr int64_t kChunkChannels = 64;
constexpr int64_t kChunkPairs = kChunkChannels / 2;
/// The most tiles that are multiplied together. Blocks have room to round up to this.
constexpr int64_t kMaxBandTiles = 8;

/// Some tiles and some panels of the output, and one worker's memory for them.
struct WinogradBlock {
  const IntegerConv& conv;
  const PreparedEpilogue& prepared;
  const uint8_t* padding_pixel;
  Extent grid;  ///< The tiles of one image.
  IndexRange tiles;
  IndexRange panels;

  int32_t* inputs;
  int64_t chunk_stride;
  int32_t* weights;  ///< Of one panel: [point][pair][column].
  int64_t point_stride;
  int32_t* products;  ///< Of one panel: [tile][point][column].
};

}  // namespace
}  // namespace kiln::cpu
#endif

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
namespace {

using ShortTag = hn::ScalableTag<int16_t>;
using Shorts = hn::Vec<ShortTag>;
constexpr int kPanelVectors = kPanelWidth / kLanes;

HWY_INLINE void store_pairs(Shorts v, int32_t* to) { store_ints(hn::BitCast(IntTag(), v), to); }

/// Each transform works along one axis, on elements that are `kStep` apart.
template <int kStep>
HWY_INLINE void transform_input(Shorts* v) {
  const Shorts a = v[0], b = v[kStep], c = v[2 * kStep], d = v[3 * kStep], e = v[4 * kStep];
  const Shorts near_even = e - hn::ShiftLeft<2>(c), near_odd = d - hn::ShiftLeft<2>(b);
  const Shorts far_even = e - c, far_odd = d - b;
  v[0] = hn::ShiftLeft<2>(a - c) + far_even;
  v[kStep] = near_even + near_odd;
  v[2 * kStep] = near_even - near_odd;
  v[3 * kStep] = far_even + (far_odd + far_odd);
  v[4 * kStep] = far_even - (far_odd + far_odd);
  v[5 * kStep] = v[5 * kStep] - d - hn::ShiftLeft<2>(far_odd);
}

/// Three elements become six. The last would overflow, and leaves a factor of 4 to the output.
template <int kStep>
HWY_INLINE void transform_weights(Shorts* v) {
  const Shorts a = v[0], b = v[kStep], c = v[2 * kStep];
  const Shorts near_even = (a + c) * hn::Set(ShortTag(), -4), far_even = a + hn::ShiftLeft<2>(c);
  v[0] = a * hn::Set(ShortTag(), 6);
  v[kStep] = near_even - hn::ShiftLeft<2>(b);
  v[2 * kStep] = near_even + hn::ShiftLeft<2>(b);
  v[3 * kStep] = far_even + (b + b);
  v[4 * kStep] = far_even - (b + b);
  v[5 * kStep] = c * hn::Set(ShortTag(), 6);
}

/// Six elements become four.
template <int kStep>
HWY_INLINE void transform_output(Ints* v) {
  const Ints near_even = v[kStep] + v[2 * kStep], near_odd = v[kStep] - v[2 * kStep];
  const Ints far_even = v[3 * kStep] + v[4 * kStep], far_odd = v[3 * kStep] - v[4 * kStep];
  v[0] = v[0] + near_even + far_even;
  v[kStep] = near_odd + (far_odd + far_odd);
  v[2 * kStep] = near_even + hn::ShiftLeft<2>(far_even);
  v[3 * kStep] = near_odd + hn::ShiftLeft<2>(far_odd + far_odd + v[5 * kStep]);
}

/// A chunk's pairs are those of its first vector's even bytes, then of the odd ones, and so on.
HWY_INLINE int64_t pair_of(uint64_t quad, int parity) {
  return (quad / kLanes * 2 + parity) * kLanes + quad % kLanes;
}

void prepare_tile(const WinogradBlock& block, int64_t tile) {
  const IntegerConv& conv = block.conv;
  const Extent size = conv.input_size;
  const int64_t image = tile / block.grid.area(), place = tile % block.grid.area();
  const int64_t top = place / block.grid.width * kTileSide - conv.padding.height;
  const int64_t left = place % block.grid.width * kTileSide - conv.padding.width;
  const uint8_t* pixels[kPoints];
  for (int i = 0; i < kWindowSide; ++i) {
    const uint64_t width = top + i >= 0 && top + i < size.height ? size.width : 0;
    const int64_t line = (image * size.height + top + i) * size.width;
    for (int j = 0; j < kWindowSide; ++j) {
      pixels[i * kWindowSide + j] = static_cast<uint64_t>(left + j) < width
                                        ? conv.input + (line + left + j) * conv.input_stride
                                        : block.padding_pixel;
    }
  }

  int32_t* inputs = block.inputs + (tile - block.tiles.begin) * kPoints * kChunkPairs;
  for (int64_t half = 0; half < conv.filter.input_channels / (2 * kLanes); ++half) {
    const uint64_t channel = half / 2 * kQuad * kLanes;
    const int parity = half % 2;
    const auto shift = hn::Set(ShortTag(), parity ? 1 : 256);
    Shorts v[kPoints];
    HWY_UNROLL(6)
    for (int j = 0; j < kWindowSide; ++j) {
      HWY_UNROLL(6)
      for (int p = j; p < kPoints; p += kWindowSide) {
        const Shorts bytes = hn::BitCast(ShortTag(), hn::LoadU(ByteTag(), pixels[p] + channel));
        v[p].raw = KILN_X86(srli_epi16)((bytes * shift).raw, 8);
      }
      transform_input<kWindowSide>(v + j);
    }
    int32_t* to = inputs + channel / kChunkChannels * block.chunk_stride +
                  pair_of(channel % kChunkChannels / kQuad, parity);
    HWY_UNROLL(6)
    for (int i = 0; i < kPoints; i += kWindowSide) {
      transform_input<1>(v + i);
      HWY_UNROLL(6)
      for (int p = i; p < i + kWindowSide; ++p) store_pairs(v[p], to + p * kChunkPairs);
    }
  }
}

void prepare_panel(const WinogradBlock& block, const int8_t* panel) {
  const int64_t channels = block.conv.filter.input_channels, point_stride = block.point_stride;
  for (uint64_t i = 0; i < channels / 2 * kPanelVectors; ++i) {
    const uint64_t quad = i / kPanelVectors / 2, column = i % kPanelVectors * kLanes;
    const int parity = i / kPanelVectors % 2;
    const auto shift = hn::Set(ShortTag(), parity ? 1 : 256);
    const int8_t* from = panel + (quad * kPanelWidth + column) * kQuad;
    Shorts v[kPoints];
    HWY_UNROLL(9)
    for (int tap = 0; tap < 9; ++tap, advance(from, channels * kPanelWidth)) {
      const Shorts bytes = hn::BitCast(ShortTag(), load_quads<1>(from)[0]);
      v[tap / 3 * kWindowSide + tap % 3] = hn::ShiftRight<8>(bytes * shift);
    }
    HWY_UNROLL(3)
    for (int j = 0; j < 3; ++j) transform_weights<kWindowSide>(v + j);
    int32_t* to = block.weights + pair_of(quad, parity) * kPanelWidth + column;
    HWY_UNROLL(6)
    for (int row = 0; row < kPoints; row += kWindowSide) {
      transform_weights<1>(v + row);
      HWY_UNROLL(6)
      for (int j = 0; j < kWindowSide; ++j, advance(to, point_stride)) store_pairs(v[row + j], to);
    }
  }
}

/// Multiplies bands of `kTiles`, of which the last may run past the block's tiles. Meanwhile it
/// fetches the packed panel at `prefetch_b`.
template <int kTiles>
HWY_NOINLINE void multiply_points(const WinogradBlock& block, const int8_t* prefetch_b) {
  constexpr int kUnroll = 4;
  const int64_t chunks = block.conv.filter.input_channels / kChunkChannels;
  const int64_t tiles = block.tiles.size(), chunk_stride = block.chunk_stride;
  // A panel has 32 bytes for each of the steps that one band takes through all the points.
  const uintptr_t fetch_step = ceil_div(32, ceil_div(tiles, kTiles));
  uintptr_t fetched = 0;
  for (int point = 0; point < kPoints; ++point) {
    for (int64_t tile = 0; tile < tiles; tile += kTiles) {
      const int32_t* a = block.inputs + (tile * kPoints + point) * kChunkPairs;
      const int32_t* b = block.weights + point * block.point_stride;
      Ints sums[kTiles * kPanelVectors];
      std::fill_n(sums, kTiles * kPanelVectors, hn::Zero(IntTag()));
      for (int64_t chunk = 0; chunk < chunks; ++chunk, advance(a, chunk_stride - kChunkPairs)) {
        for (const int32_t* end = a + kChunkPairs; a != end; advance(a, kUnroll)) {
          prefetch_to_l2(prefetch_b, fetched);
          fetched += fetch_step;
          HWY_UNROLL(4)
          for (int k = 0; k < kUnroll; ++k) {
            Ints weights[kPanelVectors];
            for (int j = 0; j < kPanelVectors; ++j) {
              weights[j] = load_ints(b + k * kPanelWidth + j * kLanes);
            }
            HWY_UNROLL(8)
            for (int i = 0; i < kTiles; ++i) {
              const Ints pair = hn::Set(IntTag(), a[i * kPoints * kChunkPairs + k]);
              for (int j = 0; j < kPanelVectors; ++j) {
                Ints& sum = sums[i * kPanelVectors + j];
                sum = hn::Add(sum, Ints{KILN_X86(madd_epi16)(pair.raw, weights[j].raw)});
                keep_in_order(sum);
              }
            }
          }
          advance(b, kUnroll * kPanelWidth);
        }
      }
      int32_t* to = block.products + (tile * kPoints + point) * kPanelWidth;
      HWY_UNROLL(16)
      for (int i = 0; i < kTiles * kPanelVectors; ++i) {
        store_ints(sums[i],
                   to + (i / kPanelVectors * kPoints * kPanelVectors + i % kPanelVectors) * kLanes);
      }
    }
  }
}

/// Writes a tile's sums with a row for each pixel across, and a panel for each line.
HWY_INLINE void recover_sums(const int32_t* products, const int32_t* initial_sums, int32_t* sums) {
  constexpr int32_t kInverseOfNine = 0x38E38E39;
  for (int column = 0; column < kPanelWidth; column += kLanes) {
    Ints v[kPoints];
    HWY_UNROLL(6)
    for (int i = 0; i < kPoints; i += kWindowSide) {
      HWY_UNROLL(6)
      for (int p = i; p < i + kWindowSide; ++p)
        v[p] = load_ints(products + p * kPanelWidth + column);
      transform_output<1>(v + i);
    }
    const Ints start = load_ints(initial_sums + column);
    HWY_UNROLL(4)
    for (int x = 0; x < kTileSide; ++x) {
      transform_output<kWindowSide>(v + x);
      HWY_UNROLL(4)
      for (int y = 0; y < kTileSide; ++y) {
        const Ints sum =
            hn::ShiftRight<6>(v[y * kWindowSide + x] * hn::Set(IntTag(), kInverseOfNine));
        store_ints(sum + start, sums + x * kSumColumns + y * kPanelWidth + column);
      }
    }
  }
}

void finish_panel(const WinogradBlock& block, int64_t column) {
  static_assert(kTileSide * kPanelWidth <= kSumColumns);
  alignas(kAlignment) int32_t sums[kSumRows * kSumColumns];
  const Extent size = block.conv.output_size, grid = block.grid;
  const int64_t columns = std::min(block.conv.filter.output_channels - column, kPanelWidth);
  const int32_t* products = block.products;
  for (int64_t tile = block.tiles.begin, count = 0; tile < block.tiles.end; tile += count) {
    const int64_t image = tile / grid.area(), top = tile % grid.area() / grid.width * kTileSide;
    const int64_t across = tile % grid.width, left = across * kTileSide;
    count = std::min({block.tiles.end - tile, grid.width - across, kSumRows / kTileSide});
    for (int64_t i = 0; i < count; ++i, products += kPoints * kPanelWidth) {
      recover_sums(products, block.prepared.initial_sums + column,
                   sums + i * kTileSide * kSumColumns);
    }
    for (int64_t y = 0; y < std::min<int64_t>(size.height - top, kTileSide); ++y) {
      block.prepared.finish({.sums = sums + y * kPanelWidth,
                             .row = (image * size.height + top + y) * size.width + left,
                             .rows = std::min(count * kTileSide, size.width - left),
                             .column = column,
                             .columns = columns,
                             .columns_to_next = kPanelWidth});
    }
  }
}

void run_block(const WinogradBlock& block) {
  constexpr int kTall = kPanelVectors == 1 ? kMaxBandTiles : 5;
  const int64_t tiles = block.tiles.size();
  const auto multiply = round_up(tiles, kTall) <= round_up(tiles, kTall - 1)
                            ? multiply_points<kTall>
                            : multiply_points<kTall - 1>;
  for (int64_t tile = block.tiles.begin; tile < block.tiles.end; ++tile) prepare_tile(block, tile);
  const IntegerLayout layout(block.conv.filter);
  for (int64_t panel = block.panels.begin; panel < block.panels.end; ++panel) {
    const auto* packed =
        packed_part<int8_t>(block.conv.packed_filter, layout.weights + panel * layout.panel_size);
    prepare_panel(block, packed);
    multiply(block, packed + layout.panel_size);
    finish_panel(block, panel * kPanelWidth);
  }
}

}  // namespace
#endif

/// Null where a direct GEMM of bytes is as quick.
auto block_runner() -> void (*)(const WinogradBlock&) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  return has_features(kDotFeatures) ? nullptr : run_block;
#else
  return nullptr;
#endif
}

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {
namespace {

// Measured on Skylake-SP, which has 1 MB of L2 cache.
/// With more channels, a panel's transformed weights do not fit beside the inputs.
constexpr int64_t kMaxChannels = 256;
constexpr int64_t kMaxBlockTiles = 56;
/// Tiles times channels.
constexpr int64_t kMaxBlockInputs = 6400;
/// In the time of one pixel by the direct method: a tile, and the transform of the weights.
constexpr int64_t kTileCost = 9;
constexpr int64_t kWeightsCost = 40;

Extent tile_grid(const IntegerConv& conv) {
  return {ceil_div(conv.output_size.height, kTileSide),
          ceil_div(conv.output_size.width, kTileSide)};
}

}  // namespace

bool suits_integer_winograd(const IntegerConv& conv) {
  const ConvFilter& filter = conv.filter;
  const IntegerHeader& header = *packed_part<IntegerHeader>(conv.packed_filter, 0);
  return filter.groups == 1 && supports(ConvAlgorithm::kWinograd4, filter) && !conv.planar_input &&
         filter.input_channels % kChunkChannels == 0 && filter.input_channels <= kMaxChannels &&
         !header.has_zero_points && header.largest_sum < 1 << 25 &&
         conv.batch * tile_grid(conv).area() * kTileCost + kWeightsCost <
             conv.batch * conv.output_size.area() &&
         KILN_DISPATCH(block_runner)();
}

void integer_convolve_winograd(const IntegerConv& conv, Workspace& workspace) {
  const int64_t channels = conv.filter.input_channels;
  const Extent grid = tile_grid(conv);
  const int64_t tiles = conv.batch * grid.area();
  const int64_t panels = ceil_div(conv.filter.output_channels, kPanelWidth);
  const int64_t num_threads = useful_workers(
      static_cast<double>(tiles) * kPoints * channels * panels * kPanelWidth, workspace.workers());
  // Each block transforms its weights anew, so small images are cut across their channels.
  int64_t tile_parts = ceil_div(tiles, std::min(kMaxBlockTiles, kMaxBlockInputs / channels));
  if (tile_parts >= num_threads) tile_parts = std::min(round_up(tile_parts, num_threads), tiles);
  const int64_t panel_parts = std::min(tile_parts >= num_threads ? 1 : num_threads, panels);

  const PreparedEpilogue prepared(conv, nullptr, workspace);
  uint8_t* padding_pixel = workspace.scratch<uint8_t>(channels);
  std::fill_n(padding_pixel, channels, conv.input_scale.zero_point);
  const int64_t room = (ceil_div(tiles, tile_parts) + kMaxBandTiles - 1) * kPoints;
  const int64_t chunk_stride = room * kChunkPairs;
  // An odd number of cache lines keeps the points from evicting one another.
  const int64_t point_stride = (channels / 2 + 1) * kPanelWidth;
  const auto inputs = workspace.scratch_per_worker<int32_t>(room * channels / 2);
  const auto weights = workspace.scratch_per_worker<int32_t>(kPoints * point_stride);
  const auto products = workspace.scratch_per_worker<int32_t>(room * kPanelWidth);

  const auto run_block = KILN_DISPATCH(block_runner)();
  run_tasks(tile_parts * panel_parts, num_threads > 1, workspace, [&](int64_t task, int worker) {
    run_block({conv, prepared, padding_pixel, grid,
               even_share(tiles, tile_parts, task / panel_parts),
               even_share(panels, panel_parts, task % panel_parts), inputs[worker], chunk_stride,
               weights[worker], point_stride, products[worker]});
  });
}

}  // namespace kiln::cpu
#endif
