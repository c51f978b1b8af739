// The ways to multiply a block of weights by a block of activations. All give the exact integer.
//
// Each holds one block of one vector of columns in registers. `multiply` takes `kGroupRows` rows,
// or one, through the block of each of some panels.

#if defined(KILN_BLOCKS_PRODUCTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KILN_BLOCKS_PRODUCTS_INL_H
#undef KILN_BLOCKS_PRODUCTS_INL_H
#else
#define KILN_BLOCKS_PRODUCTS_INL_H
#endif

#include <bit>

#include "kernels/cpu/blocks/rounding.h"
#include "kernels/cpu/int8/dot-inl.h"
#include "kernels/cpu/simd/float16-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {

inline constexpr int kBlockQuads = kActivationBlock / kQuad;
using Levels = Quads<kBlockQuads>;

HWY_INLINE Ints low_nibbles(Ints bytes) { return hn::And(bytes, hn::Set(IntTag(), 0x0F0F0F0F)); }
HWY_INLINE Ints high_nibbles(Ints bytes) { return low_nibbles(hn::ShiftRight<4>(bytes)); }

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

/// One vector of columns from a block's lines, with a byte for each level.
template <int kBits>
HWY_INLINE Levels load_levels(const uint8_t* lines) {
  const Quads<kBits> bytes = load_quads<kBits>(reinterpret_cast<const int8_t*>(lines));
  Levels levels = {};
  HWY_UNROLL(8)
  for (int q = 0; q < kBlockQuads; ++q) {
    levels[q] = kBits == 8   ? bytes[q % kBits]
                : q % 2 == 0 ? low_nibbles(bytes[q / 2])
                             : high_nibbles(bytes[q / 2]);
  }
  return levels;
}

HWY_INLINE Floats load_scales(const uint8_t* block, bool are_halves, int64_t lane) {
  return are_halves ? load(reinterpret_cast<const uint16_t*>(block) + lane)
                    : load(reinterpret_cast<const float*>(block) + lane);
}

HWY_INLINE Ints quad_of(const RoundedBlock& row, int index) {
  return splat_quads<1>(reinterpret_cast<const uint8_t*>(row.levels) + index * kQuad)[0];
}

/// For processors with no dot product.
struct NibbleProduct {
  static constexpr int kGroupRows = 1, kMostPanels = 1;
  /// If not, the weights must be below 16.
  static constexpr bool kTakesBytes = false;
  Levels weights;

  HWY_INLINE void load(const Levels& levels) { weights = levels; }
  HWY_INLINE Floats finish(Ints sums) const { return to_floats(sums); }

  static HWY_INLINE void multiply(const NibbleProduct (&panels)[1], const RoundedBlock* a,
                                  Ints (&sums)[1][1]) {
    const Levels& weights = panels[0].weights;
    Ints& sum = sums[0][0];
#ifdef KILN_X86
    // Sixteen products of a nibble and a level fit in 16 bits.
    auto pairs = KILN_X86(maddubs_epi16)(weights[0].raw, quad_of(*a, 0).raw);
    HWY_UNROLL(8)
    for (int q = 1; q < kBlockQuads; ++q) {
      pairs =
          KILN_X86(add_epi16)(pairs, KILN_X86(maddubs_epi16)(weights[q].raw, quad_of(*a, q).raw));
      asm("" : "+v"(pairs));  // Or g++ forms all the products first, and spills them.
    }
    sum = hn::Add(sum, Ints{KILN_X86(madd_epi16)(pairs, KILN_X86(set1_epi16)(1))});
#else
    for (int k = 0; k < kActivationBlock; ++k) {
      sum = hn::Add(sum, hn::Mul(signed_byte(weights[k / kQuad], k % kQuad),
                                 hn::Set(IntTag(), a->levels[k])));
    }
#endif
  }
};

#ifdef KILN_HAS_DOT_STEP

/// A row's dot products depend on each other, so several rows take turns.
struct DotProduct {
  /// With the registers for two panels, each of a row's levels is loaded once for both.
  static constexpr int kGroupRows = 4, kMostPanels = kLanes == kPanelWidth ? 2 : 1;
  static constexpr bool kTakesBytes = HWY_ARCH_X86;
  Levels weights;

  HWY_INLINE void load(const Levels& levels) { weights = levels; }
  HWY_INLINE Floats finish(Ints sums) const { return to_floats(sums); }

  template <int kRows, int kPanels>
  static HWY_INLINE void multiply(const DotProduct (&panels)[kPanels], const RoundedBlock* a,
                                  Ints (&sums)[kRows][kPanels]) {
    HWY_UNROLL(8)
    for (int q = 0; q < kBlockQuads; ++q) {
      HWY_UNROLL(8)
      for (int i = 0; i < kRows * kPanels; ++i) {
        Ints& sum = sums[i / kPanels][i % kPanels];
        sum = add_dots(sum, panels[i % kPanels].weights[q], quad_of(a[i / kPanels], q));
#ifdef KILN_X86
        keep_in_order(sum);
#endif
      }
    }
  }
};

#endif

#if HWY_TARGET == HWY_AVX3

/// Winograd's inner product, for a processor that adds bytes twice as fast as it multiplies them:
///
///     x v + y w = (x + w) (y + v) - x y - v w
///
/// One of the last two terms belongs to the row, and the other to the column. The weights must be
/// nibbles and the levels within `kNibbleLimit`, so that each sum fits in a byte.
struct PairedProduct {
  static constexpr int kGroupRows = 3, kMostPanels = 2;
  static constexpr bool kTakesBytes = false;
  /// Quad q is paired with quad q + `kHalf`. Leaving one pair apart keeps all of Zen 5's pipes
  /// busy.
  static constexpr int kHalf = kBlockQuads / 2, kPairs = kHalf - 1;
  /// Added to w and to v, they make the one factor unsigned and the other signed.
  static constexpr int8_t kRaise = kNibbleLimit, kLower = -8;
  /// The bits of a float count in ones from here, so one subtraction also converts a sum.
  static constexpr float kOrigin = 0x1.8p23F;

  Levels weights;
  Floats column_term;

  /// Takes each row's term out of its `negated_sum`, and starts that from `kOrigin`.
  static void prepare(RoundedBlock* blocks, int64_t count) {
    constexpr __mmask16 kPaired = (1 << kPairs * kQuad) - 1;
    for (RoundedBlock* block = blocks; block != blocks + count; ++block) {
      const __m256i x = _mm256_cvtepi8_epi16(_mm_maskz_loadu_epi8(kPaired, block->levels));
      const __m256i y =
          _mm256_cvtepi8_epi16(_mm_maskz_loadu_epi8(kPaired, block->levels + kHalf * kQuad));
      const hn::Vec256<int32_t> terms{
          _mm256_add_epi32(_mm256_madd_epi16(x, _mm256_add_epi16(y, _mm256_set1_epi16(kLower))),
                           _mm256_madd_epi16(y, _mm256_set1_epi16(kRaise)))};
      block->negated_sum += std::bit_cast<int32_t>(kOrigin) -
                            hn::GetLane(hn::SumOfLanes(hn::Full256<int32_t>(), terms));
    }
  }

  HWY_INLINE void load(const Levels& levels) {
    weights = levels;
    Ints term = hn::BitCast(IntTag(), splat(kOrigin));
    HWY_UNROLL(4)
    for (int q = 0; q < kPairs; ++q) {
      weights[q] = add_bytes(levels[q], Ints{_mm512_set1_epi8(kLower)});
      weights[q + kHalf] = add_bytes(levels[q + kHalf], Ints{_mm512_set1_epi8(kRaise)});
      term = add_dots(term, weights[q + kHalf], weights[q]);
    }
    column_term = hn::BitCast(FloatTag(), term);
  }

  HWY_INLINE Floats finish(Ints sums) const {
    return hn::Sub(hn::BitCast(FloatTag(), sums), column_term);
  }

  template <int kRows, int kPanels>
  static HWY_INLINE void multiply(const PairedProduct (&panels)[kPanels], const RoundedBlock* a,
                                  Ints (&sums)[kRows][kPanels]) {
    HWY_UNROLL(4)
    for (int q = 0; q < kHalf; ++q) {
      HWY_UNROLL(4)
      for (int row = 0; row < kRows; ++row) {
        Ints x = quad_of(a[row], q), y = quad_of(a[row], q + kHalf);
        keep_in_order(x), keep_in_order(y);
        HWY_UNROLL(2)
        for (int p = 0; p < kPanels; ++p) {
          const Ints v = panels[p].weights[q], w = panels[p].weights[q + kHalf];
          Ints& sum = sums[row][p];
          sum = q < kPairs ? add_dots(sum, add_bytes(x, w), add_bytes(y, v))
                           : add_dots(add_dots(sum, v, x), w, y);
          keep_in_order(sum);
        }
      }
    }
  }

 private:
  static HWY_INLINE Ints add_bytes(Ints a, Ints b) { return {_mm512_add_epi8(a.raw, b.raw)}; }
};

#endif

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
