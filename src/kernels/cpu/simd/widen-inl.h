// Loads narrow elements as vectors of floats. Compiled once for each target.

#if defined(KILN_WIDEN_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KILN_WIDEN_INL_H
#undef KILN_WIDEN_INL_H
#else
#define KILN_WIDEN_INL_H
#endif

#include "kernels/cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {

/// `kLanes` unsigned integers of 8 or 16 bits.
template <class T>
HWY_INLINE Ints load_widened(const T* from) {
  return hn::PromoteTo(IntTag(), hn::LoadU(hn::Rebind<T, FloatTag>(), from));
}

HWY_INLINE Floats to_floats(Ints v) { return hn::ConvertTo(FloatTag(), v); }

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
