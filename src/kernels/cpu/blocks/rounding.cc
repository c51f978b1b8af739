#include "kernels/cpu/blocks/rounding.h"

#include <algorithm>

#include "common/base/memory.h"
#include "kernels/cpu/simd/addressing.h"
#include "kernels/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/blocks/rounding.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/int8/bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

/// Combines the lanes of `make(i)` into lane i, for as many i as there are lanes. That takes a
/// third of the steps of reducing each vector alone.
template <int kCount = kLanes, class Make, class Combine>
HWY_INLINE Ints reduce_each(const Make& make, [[maybe_unused]] const Combine& combine,
                            int first = 0) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (kCount > 1) {
    const Ints low = reduce_each<kCount / 2>(make, combine, first);
    const Ints high = reduce_each<kCount / 2>(make, combine, first + kCount / 2);
    return combine(hn::ConcatEven(IntTag(), high, low), hn::ConcatOdd(IntTag(), high, low));
  }
#endif
  return make(first);
}

/// Magnitudes are ordered as their bits are, with infinity and NaN above the rest.
HWY_INLINE Ints magnitudes(const float* x) {
  Ints bits = hn::BitCast(IntTag(), hn::Abs(load(x)));
  HWY_UNROLL(8)
  for (int64_t i = kLanes; i < kActivationBlock; i += kLanes)
    bits = hn::Max(bits, hn::BitCast(IntTag(), hn::Abs(load(x + i))));
  return bits;
}

/// Returns lanes that add up to the levels.
HWY_INLINE Ints store_levels(const float* x, float scale, Floats limit, int8_t* levels) {
  const hn::Rebind<int8_t, FloatTag> tag;
  Ints sum = hn::Zero(IntTag());
  if (!(scale > 0)) {
    std::fill_n(levels, kActivationBlock, 0);
    return sum;
  }
  HWY_UNROLL(8)
  for (int64_t i = 0; i < kActivationBlock; i += kLanes) {
    const Ints whole =
        nearest_ints(clamp(hn::Div(load(x + i), splat(scale)), hn::Neg(limit), limit));
    hn::StoreU(hn::DemoteTo(tag, whole), tag, levels + i);
    sum = hn::Add(sum, whole);
  }
  return sum;
}

/// Takes up to one block for each lane.
void round_group(const float* x, int64_t count, ActivationRounding rounding, RoundedBlock* blocks,
                 int64_t stride) {
  // A step's activations outgrow the L2 cache.
  constexpr int64_t kBytesAhead = 2048;
  const Floats limit = splat(static_cast<float>(rounding.limit));
  const Floats largest =
      hn::BitCast(FloatTag(), reduce_each(
                                  [&](int i) KILN_SIMD_LAMBDA {
                                    return i < count ? magnitudes(x + i * kActivationBlock)
                                                     : hn::Zero(IntTag());
                                  },
                                  [](Ints a, Ints b) KILN_SIMD_LAMBDA { return hn::Max(a, b); }));
  float scales[kLanes];
  store(hn::MulAdd(largest, zeros(), hn::Div(largest, limit)), scales);

  Ints parts[kLanes];
  for (int64_t i = 0; i < count; ++i, x += kActivationBlock) {
    prefetch_to_l1(x, kBytesAhead), prefetch_to_l1(x, kBytesAhead + kAlignment);
    parts[i] = store_levels(x, scales[i], limit, blocks[i * stride].levels);
  }
  const Ints totals =
      reduce_each([&](int i) KILN_SIMD_LAMBDA { return i < count ? parts[i] : hn::Zero(IntTag()); },
                  [](Ints a, Ints b) KILN_SIMD_LAMBDA { return hn::Add(a, b); });
  int32_t sums[kLanes];
  hn::StoreU(hn::Mul(totals, hn::Set(IntTag(), -rounding.zero_point)), IntTag(), sums);
  for (int64_t i = 0; i < count; ++i) {
    blocks[i * stride].scale = scales[i];
    blocks[i * stride].negated_sum = sums[i];
  }
}

}  // namespace

void round_row(const float* x, int64_t k, ActivationRounding rounding, RoundedBlock* blocks,
               int64_t stride) {
  const int64_t whole = k / kActivationBlock;
  for (int64_t i = 0; i < whole; i += kLanes) {
    round_group(x + i * kActivationBlock, std::min(kLanes, whole - i), rounding,
                blocks + i * stride, stride);
  }
  if (k % kActivationBlock == 0) return;
  float filled[kActivationBlock] = {};
  std::copy_n(x + whole * kActivationBlock, k % kActivationBlock, filled);
  round_group(filled, 1, rounding, blocks + whole * stride, stride);
}

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

void round_to_blocks(const float* x, int64_t k, ActivationRounding rounding, RoundedBlock* blocks,
                     int64_t stride) {
  KILN_DISPATCH(round_row)(x, k, rounding, blocks, stride);
}

}  // namespace kiln::cpu
#endif
