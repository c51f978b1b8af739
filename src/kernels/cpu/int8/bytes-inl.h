// Between bytes in memory and vectors of floats. Compiled once for each target.

#if defined(KILN_INTEGER_BYTES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KILN_INTEGER_BYTES_INL_H
#undef KILN_INTEGER_BYTES_INL_H
#else
#define KILN_INTEGER_BYTES_INL_H
#endif

#include <algorithm>
#include <limits>

#include "kernels/cpu/simd/simd-inl.h"

// Names an intrinsic of this target's width. Defined only for x86's vectors.
#undef KILN_X86
#if HWY_TARGET == HWY_AVX3
#define KILN_X86(name) _mm512_##name
#elif HWY_TARGET == HWY_AVX2
#define KILN_X86(name) _mm256_##name
#elif HWY_TARGET == HWY_SSE4
#define KILN_X86(name) _mm_##name
#endif

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {

using ByteTag = hn::ScalableTag<uint8_t>;
/// A byte for each lane of `Floats`.
using LaneByteTag = hn::Rebind<uint8_t, FloatTag>;

HWY_INLINE Ints load_ints(const int32_t* from) { return hn::LoadU(IntTag(), from); }
HWY_INLINE void store_ints(Ints v, int32_t* to) { hn::StoreU(v, IntTag(), to); }
HWY_INLINE Floats to_floats(Ints v) { return hn::ConvertTo(FloatTag(), v); }

HWY_INLINE Ints load_bytes(const uint8_t* from, WholeVector = {}) {
  return hn::PromoteTo(IntTag(), hn::LoadU(LaneByteTag(), from));
}

HWY_INLINE Ints load_bytes(const uint8_t* from, PartialVector part) {
#if HWY_TARGET == HWY_AVX3
  return Ints{_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(_bzhi_u32(0xFFFF, part.count), from))};
#else
  uint8_t lanes[kLanes];
  for (int64_t i = 0; i < kLanes; ++i) lanes[i] = i < part.count ? from[i] : 0;
  return load_bytes(lanes);
#endif
}

/// (byte - zero_point) * scale.
template <class Part>
HWY_INLINE Floats load_scaled(const uint8_t* from, Ints zero_point, Floats scale, Part part) {
  return hn::Mul(to_floats(hn::Sub(load_bytes(from, part), zero_point)), scale);
}

/// Rounds half to even. `v` must be in range.
HWY_INLINE Ints nearest_ints(Floats v) {
#ifdef KILN_X86
  return Ints{KILN_X86(cvtps_epi32)(v.raw)};
#else
  // Floats of this size have no bits left for a fraction.
  const Floats shift = splat(0x1.8p23f);
  return hn::Sub(hn::BitCast(IntTag(), hn::Add(v, shift)), hn::BitCast(IntTag(), shift));
#endif
}

/// Clamps, rounds, adds the zero point and saturates. NaN gives the lowest result.
class ByteWriter {
 public:
  HWY_INLINE explicit ByteWriter(int32_t zero_point, float lo = -kInfinity, float hi = kInfinity)
      : zero_point_(hn::Set(IntTag(), zero_point)),
        lo_(saturate(splat(lo))),
        hi_(saturate(splat(hi))) {}

  HWY_INLINE void write(Floats v, uint8_t* to, WholeVector = {}) const {
#if HWY_TARGET == HWY_AVX3
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm512_cvtepi32_epi8(convert(v).raw));
#else
    hn::StoreU(hn::DemoteTo(LaneByteTag(), convert(v)), LaneByteTag(), to);
#endif
  }

  HWY_INLINE void write(Floats v, uint8_t* to, PartialVector part) const {
#if HWY_TARGET == HWY_AVX3
    _mm_mask_storeu_epi8(to, _bzhi_u32(0xFFFF, part.count), _mm512_cvtepi32_epi8(convert(v).raw));
#else
    uint8_t lanes[kLanes];
    write(v, lanes);
    for (int64_t i = 0; i < kLanes; ++i) {
      if (i < part.count) to[i] = lanes[i];
    }
#endif
  }

  /// Quicker than four single vectors.
  HWY_INLINE void write(const Floats (&v)[4], uint8_t* to) const {
#ifdef KILN_X86
    // NaN, and all that is too low, converts to the least integer.
    const auto whole = [&](int i) KILN_SIMD_LAMBDA { return nearest_ints(at_most(v[i], hi_)).raw; };
    const auto zero_point = KILN_X86(packs_epi32)(zero_point_.raw, zero_point_.raw);
    const auto low = KILN_X86(adds_epi16)(KILN_X86(packs_epi32)(whole(0), whole(1)), zero_point);
    const auto high = KILN_X86(adds_epi16)(KILN_X86(packs_epi32)(whole(2), whole(3)), zero_point);
    const Ints lowest = hn::Mul(convert(lo_), hn::Set(IntTag(), 0x01010101));
    store_packed({KILN_X86(max_epu8)(KILN_X86(packus_epi16)(low, high), lowest.raw)}, to);
#else
    for (int i = 0; i < 4; ++i) write(v[i], to + i * kLanes);
#endif
  }

  /// Quicker still, given no zero point, no bounds, and floats in the range of int32.
  HWY_INLINE void write_plainly(const Floats (&v)[4], uint8_t* to) const {
#ifdef KILN_X86
    const auto low = KILN_X86(packs_epi32)(nearest_ints(v[0]).raw, nearest_ints(v[1]).raw);
    const auto high = KILN_X86(packs_epi32)(nearest_ints(v[2]).raw, nearest_ints(v[3]).raw);
    store_packed({KILN_X86(packus_epi16)(low, high)}, to);
#else
    write(v, to);
#endif
  }

  /// Writes `count` bytes, of the floats that `value(index, part)` gives.
  template <class Value>
  HWY_INLINE void write_all(int64_t count, uint8_t* to, const Value& value) const {
    int64_t done = 0;
    for (; done + 4 * kLanes <= count; done += 4 * kLanes) {
      Floats four[4];
      HWY_UNROLL(4)
      for (int i = 0; i < 4; ++i) four[i] = value(done + i * kLanes, WholeVector());
      write(four, to + done);
    }
    for_each_vector(count - done, [&](int64_t i, auto part) KILN_SIMD_LAMBDA {
      write(value(done + i, part), to + done + i, part);
    });
  }

 private:
#ifdef KILN_X86
  /// Each 128 bits were packed by themselves.
  static HWY_INLINE void store_packed(Ints bytes, uint8_t* to) {
#if HWY_TARGET == HWY_AVX3
    bytes.raw = _mm512_permutexvar_epi32(
        _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), bytes.raw);
#elif HWY_TARGET == HWY_AVX2
    bytes.raw = _mm256_permutevar8x32_epi32(bytes.raw, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
#endif
    hn::StoreU(hn::BitCast(ByteTag(), bytes), ByteTag(), to);
  }
#endif

  /// NaN gives `lo`.
  static HWY_INLINE Floats bound(Floats v, Floats lo, Floats hi) {
#ifdef KILN_X86
    return hn::Min(hn::Max(v, lo), hi);  // The instruction gives its second operand for NaN.
#else
    return hn::Min(hn::IfThenElse(hn::Gt(v, lo), v, lo), hi);
#endif
  }

  HWY_INLINE Floats saturate(Floats v) const {
    const Floats zero_point = to_floats(zero_point_);
    return bound(v, hn::Neg(zero_point), hn::Sub(splat(255), zero_point));
  }

  HWY_INLINE Ints convert(Floats v) const {
    return hn::Add(nearest_ints(bound(v, lo_, hi_)), zero_point_);
  }

  Ints zero_point_;
  Floats lo_;
  Floats hi_;
};

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
