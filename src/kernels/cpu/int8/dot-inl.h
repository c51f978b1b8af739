// The one step of an integer GEMM that each instruction set does its own way.
//
// A step holds, in registers, `kQuads` quads of weights for one vector of columns. `read` prepares
// as many quads of one row's bytes, and `add` adds their products to a vector of sums.

#if defined(KILN_INT8_DOT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KILN_INT8_DOT_INL_H
#undef KILN_INT8_DOT_INL_H
#else
#define KILN_INT8_DOT_INL_H
#endif

#include <cstring>

#include "kernels/cpu/int8/bytes-inl.h"
#include "kernels/cpu/int8/format.h"
#include "kernels/cpu/simd/instruction_set.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {

template <int kCount>
struct Quads {
  Ints vectors[kCount];

  HWY_INLINE Ints& operator[](int index) { return vectors[index]; }
  HWY_INLINE const Ints& operator[](int index) const { return vectors[index]; }
};

/// In each lane, the quads of one column.
template <int kCount>
HWY_INLINE Quads<kCount> load_quads(const int8_t* b) {
  Quads<kCount> quads = {};
  for (int q = 0; q < kCount; ++q) {
    quads[q] = hn::LoadU(IntTag(), reinterpret_cast<const int32_t*>(b) + q * kPanelWidth);
  }
  return quads;
}

/// In every lane, the quads of one row.
template <int kCount>
HWY_INLINE Quads<kCount> splat_quads(const uint8_t* a) {
  Quads<kCount> quads = {};
  for (int q = 0; q < kCount; ++q) {
    int32_t quad = 0;
    std::memcpy(&quad, a + q * kQuad, kQuad);
    quads[q] = hn::Set(IntTag(), quad);
  }
  return quads;
}

/// Byte number `index` of each lane, with its sign.
HWY_INLINE Ints signed_byte(Ints quads, int index) {
  return hn::ShiftRight<24>(hn::ShiftLeftSame(quads, 24 - 8 * index));
}

#ifdef KILN_X86

/// Keeps g++ from mixing the rows of an unrolled loop, whose terms would not all fit in registers.
HWY_INLINE void keep_in_order(Ints& sums) { asm volatile("" : "+v"(sums.raw)); }

/// Sums in 16 bits over each `kInt16Steps` quads, which the weights must allow.
template <int kCount, int kInt16Steps>
struct Int16Step {
  static constexpr int kQuads = kCount;
  Quads<kQuads> weights;

  HWY_INLINE void load(const int8_t* b) { weights = load_quads<kQuads>(b); }
  static HWY_INLINE auto read(const uint8_t* a) { return splat_quads<kQuads>(a); }
  HWY_INLINE Ints add(Ints sums, const Quads<kQuads>& a) const {
    for (int first = 0; first < kQuads; first += kInt16Steps) {
      auto pairs = KILN_X86(maddubs_epi16)(a[first].raw, weights[first].raw);
      for (int q = first + 1; q < first + kInt16Steps; ++q) {
        pairs = KILN_X86(add_epi16)(pairs, KILN_X86(maddubs_epi16)(a[q].raw, weights[q].raw));
      }
      sums = hn::Add(sums, Ints{KILN_X86(madd_epi16)(pairs, KILN_X86(set1_epi16)(1))});
    }
    return sums;
  }
};

/// Exact for any weights: widens the even bytes and the odd ones to 16 bits.
struct WideStep {
  static constexpr int kQuads = 2;
  Quads<2 * kQuads> weights;

  HWY_INLINE void load(const int8_t* b) {
    const auto quads = load_quads<kQuads>(b);
    for (int q = 0; q < kQuads; ++q) {
      weights[2 * q].raw = KILN_X86(srai_epi16)(KILN_X86(slli_epi16)(quads[q].raw, 8), 8);
      weights[2 * q + 1].raw = KILN_X86(srai_epi16)(quads[q].raw, 8);
    }
  }
  static HWY_INLINE auto read(const uint8_t* a) {
    const auto quads = splat_quads<kQuads>(a);
    Quads<2 * kQuads> halves = {};
    for (int q = 0; q < kQuads; ++q) {
      halves[2 * q] = hn::And(quads[q], hn::Set(IntTag(), 0x00FF00FF));
      halves[2 * q + 1].raw = KILN_X86(srli_epi16)(quads[q].raw, 8);
    }
    return halves;
  }
  HWY_INLINE Ints add(Ints sums, const Quads<2 * kQuads>& a) const {
    for (int i = 0; i < 2 * kQuads; ++i) {
      sums = hn::Add(sums, Ints{KILN_X86(madd_epi16)(a[i].raw, weights[i].raw)});
    }
    return sums;
  }
};

#elif HWY_TARGET == HWY_NEON

struct WideStep {
  static constexpr int kQuads = 2;
  int16x4_t weights[kQuads * kQuad];

  HWY_INLINE void load(const int8_t* b) {
    const auto quads = load_quads<kQuads>(b);
    for (int k = 0; k < kQuads * kQuad; ++k) {
      weights[k] = vmovn_s32(signed_byte(quads[k / kQuad], k % kQuad).raw);
    }
  }
  static HWY_INLINE auto read(const uint8_t* a) {
    return vreinterpretq_s16_u16(vmovl_u8(vld1_u8(a)));
  }
  HWY_INLINE Ints add(Ints sums, int16x8_t a) const {
    for (int k = 0; k < kQuads * kQuad; ++k) sums.raw = vmlal_n_s16(sums.raw, weights[k], a[k]);
    return sums;
  }
};

#else

struct WideStep {
  static constexpr int kQuads = 2;
  Ints weights[kQuads * kQuad];

  HWY_INLINE void load(const int8_t* b) {
    const auto quads = load_quads<kQuads>(b);
    for (int k = 0; k < kQuads * kQuad; ++k) weights[k] = signed_byte(quads[k / kQuad], k % kQuad);
  }
  static HWY_INLINE const uint8_t* read(const uint8_t* a) { return a; }
  HWY_INLINE Ints add(Ints sums, const uint8_t* a) const {
    for (int k = 0; k < kQuads * kQuad; ++k) {
      sums = hn::Add(sums, hn::Mul(weights[k], hn::Set(IntTag(), a[k])));
    }
    return sums;
  }
};

#endif

// Some processors of an instruction set sum a quad in one instruction, exactly. It is written in
// assembly so that it can be inlined into code that is compiled for the others too.

#undef KILN_HAS_DOT_STEP
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
#define KILN_HAS_DOT_STEP

inline constexpr Features kDotFeatures =
    HWY_TARGET == HWY_AVX3 ? Features::kAvx512Vnni : Features::kAvxVnni;

/// Adds to each lane the products of its four unsigned bytes and its four signed ones.
HWY_INLINE Ints add_dots(Ints sums, Ints unsigned_bytes, Ints signed_bytes) {
#if HWY_TARGET == HWY_AVX3
  asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(unsigned_bytes.raw), "v"(signed_bytes.raw));
#else
  asm("%{vex%} vpdpbusd %2, %1, %0"
      : "+x"(sums.raw)
      : "x"(unsigned_bytes.raw), "x"(signed_bytes.raw));
#endif
  return sums;
}

template <int kCount>
struct DotStep : Int16Step<kCount, 1> {
  HWY_INLINE Ints add(Ints sums, const Quads<kCount>& a) const {
    for (int q = 0; q < kCount; ++q) sums = add_dots(sums, a[q], this->weights[q]);
    return sums;
  }
};

#elif HWY_TARGET == HWY_NEON
#define KILN_HAS_DOT_STEP
#ifdef __ARM_FEATURE_DOTPROD
#define KILN_ALLOW_SDOT
#else
#define KILN_ALLOW_SDOT ".arch armv8.2-a+dotprod\n\t"
#endif

inline constexpr Features kDotFeatures = Features::kNeonDot;

/// Adds to each lane the products of its four bytes below 128 and its four signed ones.
HWY_INLINE Ints add_dots(Ints sums, Ints small_bytes, Ints signed_bytes) {
  asm(KILN_ALLOW_SDOT "sdot %0.4s, %1.16b, %2.16b"
      : "+w"(sums.raw)
      : "w"(small_bytes.raw), "w"(signed_bytes.raw));
  return sums;
}

/// Both factors must be signed, so this lowers the bytes by 128 and makes up for it.
template <int kCount>
struct DotStep {
  static constexpr int kQuads = kCount;
  Quads<kQuads> weights;
  Ints lowering;

  HWY_INLINE void load(const int8_t* b) {
    constexpr uint8_t kZeros[kQuads * kQuad] = {};
    weights = load_quads<kQuads>(b);
    lowering = hn::Zero(IntTag());
    lowering = add(lowering, read(kZeros));
  }
  static HWY_INLINE uint8x16_t read(const uint8_t* a) {
    const uint8x16_t bytes = kQuads == 4 ? vld1q_u8(a) : vcombine_u8(vld1_u8(a), vdup_n_u8(0));
    return veorq_u8(bytes, vdupq_n_u8(0x80));
  }
  template <int kFirst = 0>
  HWY_INLINE Ints add(Ints sums, uint8x16_t a) const {
    asm(KILN_ALLOW_SDOT "sdot %0.4s, %1.16b, %2.4b[%3]"
        : "+w"(sums.raw)
        : "w"(weights[kFirst].raw), "w"(a), "i"(kFirst));
    if constexpr (kFirst + 1 < kQuads) return add<kFirst + 1>(sums, a);
    return hn::Sub(sums, lowering);
  }
};

#endif

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
