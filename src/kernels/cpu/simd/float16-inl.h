// Between float16 in memory and vectors of floats. Compiled once for each target.

#if defined(KILN_FLOAT16_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KILN_FLOAT16_INL_H
#undef KILN_FLOAT16_INL_H
#else
#define KILN_FLOAT16_INL_H
#endif

#include <bit>

#include "kernels/cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || (HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64)

using HalfTag = hn::Rebind<hwy::float16_t, FloatTag>;
using HalfBitsTag = hn::Rebind<uint16_t, FloatTag>;

HWY_INLINE Floats load(const uint16_t* from) {
  return hn::PromoteTo(FloatTag(), hn::BitCast(HalfTag(), hn::LoadU(HalfBitsTag(), from)));
}

HWY_INLINE void store(Floats v, uint16_t* to) {
  hn::StoreU(hn::BitCast(HalfBitsTag(), hn::DemoteTo(HalfTag(), v)), HalfBitsTag(), to);
}

#else

// Without the instructions, Highway truncates and mishandles infinities.
namespace half_detail {

inline constexpr int kDroppedBits = 13;
inline constexpr uint32_t kBiasDifference = (127 - 15) << 23;
inline constexpr uint32_t kInfinityBits = 0x7C00, kNanBits = 0x7E00, kSmallestNormal = 0x0400;

HWY_INLINE float widened(uint16_t half) {
  const uint32_t magnitude = half & 0x7FFFu;
  uint32_t bits = (magnitude << kDroppedBits) + kBiasDifference;
  if (magnitude >= kInfinityBits) bits += kBiasDifference;
  if (magnitude < kSmallestNormal) bits = std::bit_cast<uint32_t>(magnitude * 0x1p-24f);
  return std::bit_cast<float>(bits | (half & 0x8000u) << 16);
}

HWY_INLINE uint16_t narrowed(float value) {
  const uint32_t sign = std::bit_cast<uint32_t>(value) >> 16 & 0x8000u;
  const uint32_t bits = std::bit_cast<uint32_t>(value) & 0x7FFFFFFFu;
  const float magnitude = std::bit_cast<float>(bits);
  uint32_t half = kNanBits;
  if (magnitude < 0x1p-14f) {
    // Floats just above one half are spaced as float16's subnormals are, so the sum rounds for us.
    half = std::bit_cast<uint32_t>(magnitude + 0.5f) - std::bit_cast<uint32_t>(0.5f);
  } else if (magnitude <= kInfinity) {
    const uint32_t to_even = (1u << (kDroppedBits - 1)) - 1 + (bits >> kDroppedBits & 1);
    half = std::min((bits - kBiasDifference + to_even) >> kDroppedBits, kInfinityBits);
  }
  return sign | half;
}

}  // namespace half_detail

HWY_NOINLINE inline Floats load(const uint16_t* from) {
  float lanes[kLanes];
  for (int64_t i = 0; i < kLanes; ++i) lanes[i] = half_detail::widened(from[i]);
  return load(lanes);
}

HWY_INLINE void store(Floats v, uint16_t* to) {
  float lanes[kLanes];
  store(v, lanes);
  for (int64_t i = 0; i < kLanes; ++i) to[i] = half_detail::narrowed(lanes[i]);
}

#endif

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
