#include "kernels/cpu/blocks/microkernel.h"

#include <algorithm>

#include "kernels/cpu/blocks/matmul.h"
#include "kernels/cpu/gemm/kernel_table.h"
#include "kernels/cpu/simd/addressing.h"
#include "kernels/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/blocks/microkernel.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/blocks/products-inl.h"

// One block of one vector of columns stays in registers, and is taken down all the rows. So one
// row costs little more than reading the weights, and many rows share the unpacking.

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

/// The processor's own prefetching stops at the end of each page. Measured on Zen 5 and Zen 2.
constexpr int64_t kBytesAhead = 4096, kBytesAheadOnEarlyZen = 1024;

/// One block of one vector of columns, in each of some panels.
template <class Product, bool kHasZeroPoints, int kPanels>
struct Columns {
  Product weights[kPanels];
  Floats scales[kPanels];
  Ints zero_points[kPanels];

  static constexpr int64_t kWidth = kPanels * kPanelWidth;

  /// Adds its terms to `sums`, which are [rows][kWidth].
  template <bool kCountsZeroPoints>
  HWY_INLINE void add_to(float* sums, const RoundedBlock* a, int64_t rows) const {
    constexpr int kGroup = Product::kGroupRows;
    for (; rows >= kGroup; rows -= kGroup, a += kGroup, sums += kGroup * kWidth)
      add_to_group<kCountsZeroPoints, kGroup>(sums, a);
    for (; kGroup > 1 && rows > 0; --rows, ++a, sums += kWidth)
      add_to_group<kCountsZeroPoints, 1>(sums, a);
  }

  template <bool kCountsZeroPoints, int kRows>
  HWY_INLINE void add_to_group(float* sums, const RoundedBlock* a) const {
    Ints products[kRows][kPanels];
    HWY_UNROLL(8)
    for (int i = 0; i < kRows * kPanels; ++i) {
      const int row = i / kPanels, p = i % kPanels;
      products[row][p] = kCountsZeroPoints
                             ? zero_point_term<kHasZeroPoints>(zero_points[p], a[row].negated_sum)
                             : hn::Zero(IntTag());
    }
    Product::multiply(weights, a, products);
    HWY_UNROLL(4)
    for (int row = 0; row < kRows; ++row, sums += kWidth) {
      const Floats scale = splat(a[row].scale);
      HWY_UNROLL(2)
      for (int p = 0; p < kPanels; ++p) {
        float* own = sums + p * kPanelWidth;
        store(hn::MulAdd(weights[p].finish(products[row][p]), hn::Mul(scales[p], scale), load(own)),
              own);
      }
    }
  }
};

/// Sums the panels from `column` on. `kRows` is the number of rows, or 0 for any.
template <class Product, int kBits, bool kHasZeroPoints, int kRows, int kPanels>
HWY_NOINLINE void sum_panels(const BlockMicrokernelArgs& args, int64_t column, float* sums) {
  const BlockLayout layout(args.packing, args.k);
  const int64_t rows = kRows > 0 ? kRows : args.rows;
  const bool has_half_scales = args.packing.has_half_scales;
  const RoundedBlock* a = args.a;
  const uint8_t* first = args.b + column / kPanelWidth * layout.panel_size();
  OutputFetcher outputs(args, column, kPanels, layout.blocks);
  // Weights that pass by the L2 cache leave the other layers' code and sizes in it.
  const bool spares_cache = HWY_TARGET == HWY_AVX2 && has_features(Features::kEarlyZen);
  // Panels that are read side by side each fetch the one that will take their place.
  const int64_t ahead = kPanels > 1 ? kPanels * layout.panel_size() : kBytesAhead;
  for (int64_t index = 0; index < layout.blocks; ++index, first += layout.block_size, a += rows) {
    if (kRows != 1) outputs.step();
    HWY_UNROLL(2)
    for (int p = 0; p < kPanels; ++p) {
      const uint8_t* block = first;
      advance(block, p * layout.panel_size());
      HWY_UNROLL(9)
      for (int64_t line = 0; line <= kBits * BlockLayout::kLineBytes;
           line += BlockLayout::kLineBytes) {
        spares_cache ? prefetch_once(block, kBytesAheadOnEarlyZen + line)
                     : prefetch_to_l1(block, ahead + line);
      }
    }
    HWY_UNROLL(2)
    for (int64_t lane = 0; lane < kPanelWidth; lane += kLanes) {
      const uint8_t* lines = first + layout.lines + lane * kQuad;
      Columns<Product, kHasZeroPoints, kPanels> columns = {};
      HWY_UNROLL(2)
      for (int p = 0; p < kPanels; ++p) {
        const uint8_t* block = first + p * layout.panel_size();
        columns.scales[p] = load_scales(block, has_half_scales, lane);
        columns.zero_points[p] =
            kHasZeroPoints ? load_bytes(block + layout.zero_points + lane) : hn::Zero(IntTag());
        Levels levels = load_levels<kBits>(lines + p * layout.panel_size());
        if constexpr (kBits == 8 && !Product::kTakesBytes) {
          HWY_UNROLL(8)
          for (int q = 0; q < kBlockQuads; ++q) levels[q] = low_nibbles(levels[q]);
        }
        columns.weights[p].load(levels);
      }
      columns.template add_to<true>(sums + lane, a, rows);
      if constexpr (kBits == 8 && !Product::kTakesBytes) {
        static_assert(kPanels == 1);
        asm volatile("" : "+r"(lines));  // Loading them again is quicker than keeping them.
        Levels levels = load_levels<kBits>(lines);
        HWY_UNROLL(8)
        for (int q = 0; q < kBlockQuads; ++q) levels[q] = high_nibbles(levels[q]);
        columns.weights[0].load(levels);
        columns.scales[0] = hn::Mul(columns.scales[0], splat(16));
        columns.template add_to<false>(sums + lane, a, rows);
      }
    }
  }
}

template <class Product, int kBits, bool kHasZeroPoints>
void multiply_panels(const BlockMicrokernelArgs& args) {
  constexpr int kMostPanels = Product::kMostPanels;
  const auto sum_one = args.rows == 1 ? sum_panels<Product, kBits, kHasZeroPoints, 1, 1>
                                      : sum_panels<Product, kBits, kHasZeroPoints, 0, 1>;
  const auto sum_most = sum_panels<Product, kBits, kHasZeroPoints, 0, kMostPanels>;
  alignas(kAlignment) float sums[kBlockTileRows * kMostPanels * kPanelWidth];
  for (int64_t column = 0, width = 0; column < args.columns; column += width) {
    const bool is_wide = args.rows > 1 && column + kPanelWidth < args.columns;
    width = (is_wide ? kMostPanels : 1) * kPanelWidth;
    for (int64_t i = 0; i < args.rows * width; i += kLanes) store(in_register(zeros()), sums + i);
    (is_wide ? sum_most : sum_one)(args, column, sums);
    finish_sums(args.rows, std::min(width, args.columns - column), sums, width,
                args.epilogue.at(0, column), args.c + column, args.c_stride);
  }
}

template <class Product, int kBits>
void block_microkernel(const BlockMicrokernelArgs& args) {
  args.packing.has_zero_points ? multiply_panels<Product, kBits, true>(args)
                               : multiply_panels<Product, kBits, false>(args);
}

template <class Product, int kBits>
constexpr GemmKernel block_entry(Features features) {
  return {.activations = ActivationType::kInt8Blocks,
          .weights = kBits == 4 ? WeightLayout::kNibbleBlocks : WeightLayout::kByteBlocks,
          .features = features,
          .split = split_block_gemm,
          .multiply_blocks = block_microkernel<Product, kBits>};
}

}  // namespace

constexpr GemmKernel kBlockEntries[] = {
#if HWY_TARGET == HWY_AVX3
    {.activations = ActivationType::kNarrowBlocks,
     .weights = WeightLayout::kNibbleBlocks,
     .features = kTargetFeatures | kDotFeatures | Features::kZen5,
     // Fewer rows do not repay the columns' terms.
     .accepts = [](const GemmShape& shape) { return shape.m >= 12; },
     .split = split_block_gemm,
     .multiply_blocks = multiply_panels<PairedProduct, 4, false>,
     .prepare_blocks = PairedProduct::prepare},
#endif
#ifdef KILN_HAS_DOT_STEP
    block_entry<DotProduct, 4>(kTargetFeatures | kDotFeatures),
    block_entry<DotProduct, 8>(kTargetFeatures | kDotFeatures),
#endif
    block_entry<NibbleProduct, 4>(kTargetFeatures),
    block_entry<NibbleProduct, 8>(kTargetFeatures),
};
constexpr GemmKernels kBlockKernels = kBlockEntries;

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

std::vector<GemmKernel> block_gemm_kernels() {
  return join_targets(KILN_EACH_TARGET(kBlockKernels));
}

}  // namespace kiln::cpu
#endif
