#include "kernels/cpu/blocks/microkernel.h"

#include <algorithm>
#include <cmath>

#include "kernels/cpu/blocks/matmul.h"
#include "kernels/cpu/gemm/kernel_table.h"
#include "kernels/cpu/simd/addressing.h"
#include "kernels/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/blocks/microkernel.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/gemm/epilogue-inl.h"
#include "kernels/cpu/int8/dot-inl.h"
#include "kernels/cpu/simd/float16-inl.h"

// One block of one vector of columns stays in registers, and is taken down all the rows. So one
// row costs little more than reading the weights, and many rows share the unpacking.

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

constexpr int kBlockQuads = kActivationBlock / kQuad;
constexpr int64_t kPanelSums = kBlockTileRows * kPanelWidth;
/// The processor's own prefetching stops at the end of each page.
constexpr int64_t kBytesAhead = 2048, kBytesAheadOnZen = 1024;

using Levels = Quads<kBlockQuads>;

HWY_INLINE Ints low_nibbles(Ints bytes) { return hn::And(bytes, hn::Set(IntTag(), 0x0F0F0F0F)); }
HWY_INLINE Ints high_nibbles(Ints bytes) { return low_nibbles(hn::ShiftRight<4>(bytes)); }

/// Adds the products of a row's levels and the weights', which must be below 16 unless the
/// instruction `takes_bytes`.
template <bool kHasDot>
HWY_INLINE Ints add_products(Ints sums, const Levels& weights, const int8_t* row) {
  [[maybe_unused]] const Levels a = splat_quads<kBlockQuads>(reinterpret_cast<const uint8_t*>(row));
#ifdef KILN_HAS_DOT_STEP
  if constexpr (kHasDot) {
    HWY_UNROLL(8)
    for (int q = 0; q < kBlockQuads; ++q) sums = add_dots(sums, weights[q], a[q]);
    return sums;
  }
#endif
#ifdef KILN_X86
  // Sixteen products of a nibble and a level fit in 16 bits.
  auto pairs = KILN_X86(maddubs_epi16)(weights[0].raw, a[0].raw);
  HWY_UNROLL(8)
  for (int q = 1; q < kBlockQuads; ++q) {
    pairs = KILN_X86(add_epi16)(pairs, KILN_X86(maddubs_epi16)(weights[q].raw, a[q].raw));
    asm("" : "+v"(pairs));  // Or g++ forms all the products first, and spills them.
  }
  return hn::Add(sums, Ints{KILN_X86(madd_epi16)(pairs, KILN_X86(set1_epi16)(1))});
#else
  for (int k = 0; k < kActivationBlock; ++k) {
    sums = hn::Add(sums,
                   hn::Mul(signed_byte(weights[k / kQuad], k % kQuad), hn::Set(IntTag(), row[k])));
  }
  return sums;
#endif
}

constexpr bool takes_bytes(bool has_dot) { return has_dot && HWY_ARCH_X86; }

/// What the zero points add to a row's product with one block.
template <bool kHasZeroPoints>
HWY_INLINE Ints zero_point_term(Ints zero_points, int32_t negated_sum) {
  if constexpr (!kHasZeroPoints) return hn::Set(IntTag(), negated_sum);
#ifdef KILN_X86
  // The high half of each zero point is 0, and the sum fits in the low half.
  return {KILN_X86(madd_epi16)(zero_points.raw, hn::Set(IntTag(), negated_sum).raw)};
#else
  return hn::Mul(zero_points, hn::Set(IntTag(), negated_sum));
#endif
}

/// One block of one vector of columns.
struct Columns {
  Levels weights;
  Floats scales;
  Ints zero_points;
};

/// Adds one block's terms to one vector of each row's sums, in each of some panels. Their sums lie
/// `kPanelSums` apart.
template <bool kHasDot, bool kHasZeroPoints, bool kStarts, size_t kPanels>
HWY_INLINE void add_block(const Columns (&panels)[kPanels], const RoundedBlock* a, int64_t rows,
                          float* sums) {
  for (const RoundedBlock* end = a + rows; a != end; ++a, sums += kPanelWidth) {
    Floats totals[kPanels];
    HWY_UNROLL(2)
    for (size_t p = 0; p < kPanels; ++p) {
      const Ints start =
          kStarts ? zero_point_term<kHasZeroPoints>(panels[p].zero_points, a->negated_sum)
                  : hn::Zero(IntTag());
      const Floats product = to_floats(add_products<kHasDot>(start, panels[p].weights, a->levels));
      totals[p] = hn::MulAdd(product, hn::Mul(panels[p].scales, splat(a->scale)),
                             load(sums + p * kPanelSums));
    }
    HWY_UNROLL(2)
    for (size_t p = 0; p < kPanels; ++p) store(totals[p], sums + p * kPanelSums);
  }
}

/// `kRows` is the number of rows, or 0 for any.
template <bool kHasDot, int kBits, bool kHasZeroPoints, int kRows, size_t kPanels>
HWY_NOINLINE void sum_panels(const BlockMicrokernelArgs& args, const uint8_t* first, float* sums) {
  const BlockLayout layout(args.packing, args.k);
  const int64_t rows = kRows > 0 ? kRows : args.rows;
  const bool has_half_scales = args.packing.has_half_scales;
  const RoundedBlock* a = args.a;
  // Weights that pass by the L2 cache leave the other layers' code and sizes in it.
  const bool spares_cache = has_features(Features::kEarlyZen);
  for (int64_t index = 0; index < layout.blocks; ++index, first += layout.block_size, a += rows) {
    HWY_UNROLL(18)
    for (size_t i = 0; i < kPanels * (kBits + 1); ++i) {
      const int64_t offset =
          i % kPanels * layout.panel_size() + i / kPanels * BlockLayout::kLineBytes;
      spares_cache ? prefetch_once(first, kBytesAheadOnZen + offset)
                   : prefetch_to_l1(first, kBytesAhead + offset);
    }
    HWY_UNROLL(2)
    for (int64_t lane = 0; lane < kPanelWidth; lane += kLanes) {
      const auto* lines = reinterpret_cast<const int8_t*>(first + layout.lines + lane * kQuad);
      Columns panels[kPanels] = {};
      HWY_UNROLL(2)
      for (size_t p = 0; p < kPanels; ++p) {
        const uint8_t* block = first + p * layout.panel_size();
        panels[p].scales = has_half_scales ? load(reinterpret_cast<const uint16_t*>(block) + lane)
                                           : load(reinterpret_cast<const float*>(block) + lane);
        panels[p].zero_points =
            kHasZeroPoints ? load_bytes(block + layout.zero_points + lane) : hn::Zero(IntTag());
        const Quads<kBits> bytes = load_quads<kBits>(lines + p * layout.panel_size());
        HWY_UNROLL(8)
        for (int q = 0; q < kBlockQuads; ++q) {
          panels[p].weights[q] =
              kBits == 4 ? (q % 2 == 0 ? low_nibbles(bytes[q / 2]) : high_nibbles(bytes[q / 2]))
              : takes_bytes(kHasDot) ? bytes[q % kBits]
                                     : low_nibbles(bytes[q % kBits]);
        }
      }
      add_block<kHasDot, kHasZeroPoints, true>(panels, a, rows, sums + lane);
      if constexpr (kBits == 8 && !takes_bytes(kHasDot)) {
        static_assert(kPanels == 1);
        asm volatile("" : "+r"(lines));  // Loading them again is quicker than keeping them.
        Levels& weights = panels[0].weights = load_quads<kBits>(lines);
        HWY_UNROLL(8)
        for (int q = 0; q < kBlockQuads; ++q) weights[q] = high_nibbles(weights[q]);
        panels[0].scales = hn::Mul(panels[0].scales, splat(16));
        add_block<kHasDot, kHasZeroPoints, false>(panels, a, rows, sums + lane);
      }
    }
  }
}

template <bool kHasDot, int kBits, int kRows, size_t kPanels>
auto panel_summer(const BlockMicrokernelArgs& args) {
  return args.packing.has_zero_points ? sum_panels<kHasDot, kBits, true, kRows, kPanels>
                                      : sum_panels<kHasDot, kBits, false, kRows, kPanels>;
}

template <bool kHasDot, int kBits>
void block_microkernel(const BlockMicrokernelArgs& args) {
  // With the registers for two panels, each of a row's levels is loaded once for both.
  constexpr int64_t kMostPanels = kHasDot && kLanes == kPanelWidth ? 2 : 1;
  const auto sum_one = args.rows == 1 ? panel_summer<kHasDot, kBits, 1, 1>(args)
                                      : panel_summer<kHasDot, kBits, 0, 1>(args);
  const auto sum_most = panel_summer<kHasDot, kBits, 0, kMostPanels>(args);
  const int64_t panel_size = BlockLayout(args.packing, args.k).panel_size();
  const OutputWriter writer(args.epilogue, args.c, args.c_stride);
  alignas(kAlignment) float sums[kMostPanels * kPanelSums];
  for (int64_t column = 0; column < args.columns;) {
    const int64_t panels = args.rows > 1 && column + kPanelWidth < args.columns ? kMostPanels : 1;
    for (int64_t p = 0; p < panels; ++p) {
      for (int64_t i = 0; i < args.rows * kPanelWidth; i += kLanes)
        store(zeros(), sums + p * kPanelSums + i);
    }
    (panels > 1 ? sum_most : sum_one)(args, args.b + column / kPanelWidth * panel_size, sums);
    for (int64_t p = 0; p < panels; ++p, column += kPanelWidth) {
      for_each_vector(std::min(kPanelWidth, args.columns - column),
                      [&](int64_t lane, auto part) KILN_SIMD_LAMBDA {
                        const Floats bias = writer.bias(column + lane, part);
                        const float* own = sums + p * kPanelSums + lane;
                        for (int64_t row = 0; row < args.rows; ++row) {
                          Floats value[] = {hn::Add(load(own + row * kPanelWidth), bias)};
                          writer.write(value, 1, row, column + lane, part);
                        }
                      });
    }
  }
}

template <bool kHasDot, int kBits>
constexpr GemmKernel block_entry(Features features) {
  return {.activations = ActivationType::kInt8Blocks,
          .weights = kBits == 4 ? WeightLayout::kNibbleBlocks : WeightLayout::kByteBlocks,
          .features = features,
          .split = split_block_gemm,
          .multiply_blocks = block_microkernel<kHasDot, kBits>};
}

HWY_INLINE void round_block(const float* x, int32_t zero_point, RoundedBlock& block) {
  constexpr float kLargest = 127;
  Floats sizes = zeros(), faults = zeros();
  for (int64_t i = 0; i < kActivationBlock; i += kLanes) {
    sizes = hn::Max(sizes, hn::Abs(load(x + i)));
    faults = hn::MulAdd(load(x + i), zeros(), faults);
  }
  // An infinity or a NaN makes the scale NaN, and with it the row's results.
  block.scale = max_of_lanes(hn::Add(sizes, faults)) / kLargest + sum_of_lanes(faults);
  const Floats divisor = splat(block.scale > 0 ? block.scale : 1);
  Floats sum = zeros();
  for (int64_t i = 0; i < kActivationBlock; i += kLanes) {
    const Floats ratio = hn::Div(hn::IfThenElseZero(hn::Eq(faults, faults), load(x + i)), divisor);
    const Ints levels = nearest_ints(clamp(ratio, splat(-kLargest), splat(kLargest)));
    const hn::Rebind<int8_t, FloatTag> tag;
    hn::StoreU(hn::DemoteTo(tag, levels), tag, block.levels + i);
    sum = hn::Add(sum, to_floats(levels));
  }
  block.negated_sum = -zero_point * static_cast<int32_t>(sum_of_lanes(sum));
}

}  // namespace

void round_row(const float* x, int64_t k, int32_t zero_point, RoundedBlock* blocks,
               int64_t stride) {
  for (; k >= kActivationBlock; k -= kActivationBlock, x += kActivationBlock) {
    round_block(x, zero_point, *blocks);
    if (k > kActivationBlock) blocks += stride;
  }
  if (k == 0) return;
  float filled[kActivationBlock] = {};
  std::copy_n(x, k, filled);
  round_block(filled, zero_point, *blocks);
}

constexpr GemmKernel kBlockEntries[] = {
#ifdef KILN_HAS_DOT_STEP
    block_entry<true, 4>(kTargetFeatures | kDotFeatures),
    block_entry<true, 8>(kTargetFeatures | kDotFeatures),
#endif
    block_entry<false, 4>(kTargetFeatures),
    block_entry<false, 8>(kTargetFeatures),
};
constexpr GemmKernels kBlockKernels = kBlockEntries;

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

void round_to_blocks(const float* x, int64_t k, int32_t zero_point, RoundedBlock* blocks,
                     int64_t stride) {
  KILN_DISPATCH(round_row)(x, k, zero_point, blocks, stride);
}

std::vector<GemmKernel> block_gemm_kernels() {
  return join_targets(KILN_EACH_TARGET(kBlockKernels));
}

}  // namespace kiln::cpu
#endif
