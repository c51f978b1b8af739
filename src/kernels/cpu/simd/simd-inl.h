// Vector types and small helpers, compiled once for each target. A vector has 1, 4, 8 or 16 lanes.

#if defined(KILN_SIMD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KILN_SIMD_INL_H
#undef KILN_SIMD_INL_H
#else
#define KILN_SIMD_INL_H
#endif

#include "kernels/cpu/simd/simd.h"

#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>
#include <limits>

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// What a processor must have to run this target's code.
inline constexpr Features kTargetFeatures = HWY_TARGET == HWY_STATIC_TARGET ? Features::kNone
                                            : HWY_TARGET == HWY_AVX3        ? Features::kAvx512
                                            : HWY_TARGET == HWY_AVX2        ? Features::kAvx2
                                            : HWY_TARGET == HWY_SSE4        ? Features::kSse4
                                                                            : Features::kNeon;

using FloatTag = hn::ScalableTag<float>;
using IntTag = hn::RebindToSigned<FloatTag>;
using Floats = hn::Vec<FloatTag>;
using Ints = hn::Vec<IntTag>;

inline constexpr int64_t kLanes = hn::MaxLanes(FloatTag());
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

HWY_INLINE Floats zeros() { return hn::Zero(FloatTag()); }
HWY_INLINE Floats splat(float value) { return hn::Set(FloatTag(), value); }
HWY_INLINE Floats load(const float* from) { return hn::LoadU(FloatTag(), from); }
HWY_INLINE void store(Floats v, float* to) { hn::StoreU(v, FloatTag(), to); }

/// Reads `count` floats, from 0 to `kLanes`, and no memory beyond. The other lanes are zero.
HWY_INLINE Floats load_partial(const float* from, int64_t count) {
#if HWY_TARGET == HWY_AVX3
  return Floats{_mm512_maskz_loadu_ps(_bzhi_u32(0xFFFF, count), from)};
#elif HWY_TARGET == HWY_AVX2
  const Ints mask = hn::VecFromMask(IntTag(), hn::FirstN(IntTag(), count));
  return Floats{_mm256_maskload_ps(from, mask.raw)};
#else
  float lanes[kLanes];
  for (int64_t i = 0; i < kLanes; ++i) lanes[i] = i < count ? from[i] : 0.0f;
  return load(lanes);
#endif
}

/// Writes the first `count` lanes, from 0 to `kLanes`, and touches no memory beyond.
HWY_INLINE void store_partial(Floats v, float* to, int64_t count) {
#if HWY_TARGET == HWY_AVX3
  _mm512_mask_storeu_ps(to, _bzhi_u32(0xFFFF, count), v.raw);
#elif HWY_TARGET == HWY_AVX2
  // AVX2's masked store is microcoded on Zen.
  if (count == kLanes) return store(v, to);
  __m128 rest = _mm256_castps256_ps128(v.raw);
  if (count & 4) _mm_storeu_ps(to, rest), rest = _mm256_extractf128_ps(v.raw, 1), to += 4;
  if (count & 2) _mm_storeu_si64(to, _mm_castps_si128(rest)), rest = _mm_movehl_ps(rest, rest);
  if (count & 1) _mm_store_ss(to + (count & 2), rest);
#else
  float lanes[kLanes];
  store(v, lanes);
  for (int64_t i = 0; i < kLanes; ++i) {
    if (i < count) to[i] = lanes[i];
  }
#endif
}

/// Every second float. It also reads the one after the last that it takes.
HWY_INLINE Floats load_evens(const float* from) {
  Floats even, odd;
  hn::LoadInterleaved2(FloatTag(), from, even, odd);
  return even;
}

/// The same for `count` lanes, from 1 to `kLanes`, and no memory beyond the last.
HWY_INLINE Floats load_evens(const float* from, [[maybe_unused]] int64_t count) {
#if HWY_TARGET == HWY_SCALAR
  return load(from);
#else
  const int64_t low = std::min(2 * count - 1, kLanes);
  return hn::ConcatEven(FloatTag(), load_partial(from + low, 2 * count - 1 - low),
                        load_partial(from, low));
#endif
}

/// Keeps g++ from loading `v` again for each multiply-add that uses it.
HWY_INLINE Floats in_register(Floats v) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  asm("" : "+v"(v.raw));
#endif
  return v;
}

/// The step of a float32 matmul. `simd/bfloat16-inl.h` has those of bfloat16.
struct FloatProduct {
  static HWY_INLINE Floats add(Floats sums, Floats a, Floats b) { return hn::MulAdd(a, b, sums); }
};

/// Accesses a whole vector. With `PartialVector`, it lets one body serve a loop and its tail.
struct WholeVector {
  HWY_INLINE Floats load(const float* from) const { return HWY_NAMESPACE::load(from); }
  HWY_INLINE void store(Floats v, float* to) const { HWY_NAMESPACE::store(v, to); }
  HWY_INLINE Floats pad(Floats v, Floats) const { return v; }
};

/// Accesses the first `count` lanes of a vector.
struct PartialVector {
  int64_t count;
  HWY_INLINE Floats load(const float* from) const { return load_partial(from, count); }
  HWY_INLINE void store(Floats v, float* to) const { store_partial(v, to, count); }
  /// Takes the lanes beyond `count` from `filler`.
  HWY_INLINE Floats pad(Floats v, Floats filler) const {
    return hn::IfThenElse(hn::FirstN(FloatTag(), count), v, filler);
  }
};

/// Calls `body(index, part)` for each vector of `count` floats. `part` is a `WholeVector`, or a
/// `PartialVector` for the tail.
template <class Body>
HWY_INLINE void for_each_vector(int64_t count, const Body& body) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) body(i, WholeVector());
  if (kLanes > 1 && i < count) body(i, PartialVector{count - i});
}

HWY_INLINE float sum_of_lanes(Floats v) { return hn::GetLane(hn::SumOfLanes(FloatTag(), v)); }

HWY_INLINE float max_of_lanes(Floats v) {
#if HWY_TARGET == HWY_EMU128
  // Highway 1.0.3 starts from the lowest finite value there, and so never gives minus infinity.
  float lanes[kLanes];
  hn::StoreU(v, FloatTag(), lanes);
  return *std::max_element(lanes, lanes + kLanes);
#else
  return hn::GetLane(hn::MaxOfLanes(FloatTag(), v));
#endif
}

/// `x`, raised to `bound` if it is below. A NaN in `x` stays.
HWY_INLINE Floats at_least(Floats x, Floats bound) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
  return hn::Max(bound, x);  // The instruction gives its second operand if either is NaN.
#else
  return hn::IfThenElse(hn::Lt(x, bound), bound, x);
#endif
}

/// `x`, lowered to `bound` if it is above. A NaN in `x` stays.
HWY_INLINE Floats at_most(Floats x, Floats bound) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
  return hn::Min(bound, x);
#else
  return hn::IfThenElse(hn::Gt(x, bound), bound, x);
#endif
}

/// A NaN in `x` stays.
HWY_INLINE Floats clamp(Floats x, Floats low, Floats high) {
  return at_most(at_least(x, low), high);
}

/// NaN if either is.
HWY_INLINE Floats maximum(Floats a, Floats b) {
  return hn::IfThenElse(hn::Eq(b, b), at_least(a, b), b);
}
HWY_INLINE Floats minimum(Floats a, Floats b) {
  return hn::IfThenElse(hn::Eq(b, b), at_most(a, b), b);
}

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
