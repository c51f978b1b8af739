// Vectors with a `Pair` of bfloat16 in each lane. Compiled once for each target.

#if defined(KILN_BFLOAT16_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KILN_BFLOAT16_INL_H
#undef KILN_BFLOAT16_INL_H
#else
#define KILN_BFLOAT16_INL_H
#endif

#include "kernels/cpu/simd/bfloat16.h"
#include "kernels/cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {

using WordTag = hn::RebindToUnsigned<FloatTag>;

HWY_INLINE Floats first_of(Floats pairs) {
  return hn::BitCast(FloatTag(), hn::ShiftLeft<16>(hn::BitCast(WordTag(), pairs)));
}

HWY_INLINE Floats second_of(Floats pairs) {
  return hn::And(pairs, hn::BitCast(FloatTag(), hn::Set(WordTag(), 0xFFFF0000)));
}

/// A model of the bfloat16 instructions, in those that every processor has.
struct PlainPairs {
  /// Adds both products of each lane.
  static HWY_INLINE Floats add(Floats sums, Floats a, Floats b) {
    return hn::MulAdd(first_of(a), first_of(b), hn::MulAdd(second_of(a), second_of(b), sums));
  }

  /// Rounds to the nearest, with ties to even. A NaN stays a NaN.
  static HWY_INLINE Floats pair(Floats first, Floats second) {
    return hn::Or(hn::BitCast(FloatTag(), hn::ShiftRight<16>(rounded(first))),
                  second_of(hn::BitCast(FloatTag(), rounded(second))));
  }

  /// The same for each two neighbors, in the floats of `low` and then of `high`.
  static HWY_INLINE Floats pair_neighbors(Floats low, Floats high) {
#if HWY_TARGET == HWY_SCALAR
    return pair(low, high);
#else
    return pair(hn::ConcatEven(FloatTag(), high, low), hn::ConcatOdd(FloatTag(), high, low));
#endif
  }

 private:
  /// In the upper half of each lane.
  static HWY_INLINE hn::Vec<WordTag> rounded(Floats x) {
    const auto bits = hn::BitCast(WordTag(), x);
    const auto is_odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(WordTag(), 1));
    const auto carried = hn::Add(hn::Add(bits, is_odd), hn::Set(WordTag(), 0x7FFF));
    return hn::IfThenElse(hn::RebindMask(WordTag(), hn::Eq(x, x)), carried,
                          hn::Set(WordTag(), 0x7FC00000));
  }
};

// `NativePairs` needs `kPairFeatures`. Its instructions are in assembly, so that they can be
// inlined into code that is compiled for processors without them. They take subnormals for zero.

#undef KILN_HAS_NATIVE_PAIRS
#if HWY_TARGET == HWY_AVX3
#define KILN_HAS_NATIVE_PAIRS

inline constexpr Features kPairFeatures = Features::kAvx512Bf16;

struct NativePairs {
  static HWY_INLINE Floats add(Floats sums, Floats a, Floats b) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
    return sums;
  }

  static HWY_INLINE Floats pair(Floats first, Floats second) {
    // Lane i takes the halves i and 16 + i.
    const Ints places = hn::Add(hn::Mul(hn::Iota(IntTag(), 0), hn::Set(IntTag(), 0x10001)),
                                hn::Set(IntTag(), 16 << 16));
    const Ints halves = hn::BitCast(IntTag(), pair_neighbors(first, second));
    return hn::BitCast(FloatTag(), Ints{_mm512_permutexvar_epi16(places.raw, halves.raw)});
  }

  static HWY_INLINE Floats pair_neighbors(Floats low, Floats high) {
    Floats pairs;
    asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(pairs.raw) : "v"(low.raw), "v"(high.raw));
    return pairs;
  }
};

#elif HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64
#define KILN_HAS_NATIVE_PAIRS

inline constexpr Features kPairFeatures = Features::kNeonBf16;

struct NativePairs : PlainPairs {
  static HWY_INLINE Floats add(Floats sums, Floats a, Floats b) {
    asm(".arch armv8.2-a+crypto+dotprod+bf16\n\tbfdot %0.4s, %1.8h, %2.8h"
        : "+w"(sums.raw)
        : "w"(a.raw), "w"(b.raw));
    return sums;
  }
};

#elif HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
#define KILN_HAS_NATIVE_PAIRS

// Speed is no concern here, so the model stands in. Every machine can then test the code around it.
inline constexpr Features kPairFeatures = Features::kNone;
using NativePairs = PlainPairs;

#endif

/// Writes `pair_count(count)` pairs.
template <class Pairs>
HWY_INLINE void round_line(const float* from, int64_t count, Pair* to) {
  for (; count >= 2 * kLanes; count -= 2 * kLanes, from += 2 * kLanes, to += kLanes) {
    store(Pairs::pair_neighbors(load(from), load(from + kLanes)), to);
  }
  if (count == 0) return;
  const int64_t low = std::min(count, kLanes);
  store_partial(
      Pairs::pair_neighbors(load_partial(from, low), load_partial(from + low, count - low)), to,
      pair_count(count));
}

/// Pairs each even row with the next, or with zeros. The rows of `to` are dense.
template <class Pairs>
HWY_INLINE void pair_rows(int64_t rows, int64_t columns, const float* from, int64_t stride,
                          Pair* to) {
  for (int64_t row = 0; row < rows; row += 2, to += columns) {
    const float* first = from + row * stride;
    for_each_vector(columns, [&](int64_t i, auto part) KILN_SIMD_LAMBDA {
      const Floats second = row + 1 < rows ? part.load(first + stride + i) : zeros();
      part.store(Pairs::pair(part.load(first + i), second), to + i);
    });
  }
}

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
