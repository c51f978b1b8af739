#include "kernels/cpu/simd/float16.h"

#include <algorithm>
#include <bit>

#include "kernels/cpu/simd/axis_view.h"
#include "kernels/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/float16.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || (HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64)

using HalfTag = hn::Rebind<hwy::float16_t, FloatTag>;
using HalfBitsTag = hn::Rebind<uint16_t, FloatTag>;
constexpr int64_t kGroup = kLanes;

HWY_INLINE void convert_group(const uint16_t* x, float* y) {
  store(hn::PromoteTo(FloatTag(), hn::BitCast(HalfTag(), hn::LoadU(HalfBitsTag(), x))), y);
}

HWY_INLINE void convert_group(const float* x, uint16_t* y) {
  hn::StoreU(hn::BitCast(HalfBitsTag(), hn::DemoteTo(HalfTag(), load(x))), HalfBitsTag(), y);
}

#else

// Without the instructions, Highway truncates and mishandles infinities.
constexpr int64_t kGroup = 1;
constexpr int kDroppedBits = 13;
constexpr uint32_t kBiasDifference = (127 - 15) << 23;
constexpr uint32_t kHalfInfinity = 0x7C00, kHalfNan = 0x7E00, kHalfSmallestNormal = 0x0400;

HWY_INLINE void convert_group(const uint16_t* x, float* y) {
  const uint32_t magnitude = *x & 0x7FFFu;
  uint32_t bits = (magnitude << kDroppedBits) + kBiasDifference;
  if (magnitude >= kHalfInfinity) bits += kBiasDifference;
  if (magnitude < kHalfSmallestNormal) bits = std::bit_cast<uint32_t>(magnitude * 0x1p-24f);
  *y = std::bit_cast<float>(bits | (*x & 0x8000u) << 16);
}

HWY_INLINE void convert_group(const float* x, uint16_t* y) {
  const uint32_t sign = std::bit_cast<uint32_t>(*x) >> 16 & 0x8000u;
  const uint32_t bits = std::bit_cast<uint32_t>(*x) & 0x7FFFFFFFu;
  const float magnitude = std::bit_cast<float>(bits);
  uint32_t half = kHalfNan;
  if (magnitude < 0x1p-14f) {
    // Floats just above one half are spaced as float16's subnormals are, so the sum rounds for us.
    half = std::bit_cast<uint32_t>(magnitude + 0.5f) - std::bit_cast<uint32_t>(0.5f);
  } else if (magnitude <= kInfinity) {
    const uint32_t to_even = (1u << (kDroppedBits - 1)) - 1 + (bits >> kDroppedBits & 1);
    half = std::min((bits - kBiasDifference + to_even) >> kDroppedBits, kHalfInfinity);
  }
  *y = sign | half;
}

#endif

template <class From, class To>
HWY_INLINE void convert(const From* x, To* y, int64_t count) {
  for (; count >= kGroup; count -= kGroup, x += kGroup, y += kGroup) convert_group(x, y);
  if (count <= 0) return;
  From from[kGroup] = {};
  To to[kGroup];
  std::copy_n(x, count, from);
  convert_group(from, to);
  std::copy_n(to, count, y);
}

void widen(const uint16_t* x, float* y, int64_t count) { convert(x, y, count); }
void widen_brain(const uint16_t* x, float* y, int64_t count) {
  for (int64_t i = 0; i < count; ++i) y[i] = std::bit_cast<float>(uint32_t{x[i]} << 16);
}
void narrow(const float* x, uint16_t* y, int64_t count) { convert(x, y, count); }

}  // namespace
}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

void float16_to_float32(const uint16_t* x, float* y, int64_t count, Workspace& workspace) {
  for_row_ranges(count, 1, workspace, [&](int64_t begin, int64_t end) {
    KILN_DISPATCH(widen)(x + begin, y + begin, end - begin);
  });
}

void widen_halves(DType dtype, const uint16_t* x, float* y, int64_t count) {
  (dtype == DType::kFloat16 ? KILN_DISPATCH(widen) : KILN_DISPATCH(widen_brain))(x, y, count);
}

void float32_to_float16(const float* x, uint16_t* y, int64_t count, Workspace& workspace) {
  for_row_ranges(count, 1, workspace, [&](int64_t begin, int64_t end) {
    KILN_DISPATCH(narrow)(x + begin, y + begin, end - begin);
  });
}

}  // namespace kiln::cpu
#endif
