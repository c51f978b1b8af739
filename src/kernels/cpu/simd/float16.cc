#include "kernels/cpu/simd/float16.h"

#include <algorithm>

#include "kernels/cpu/simd/axis_view.h"
#include "kernels/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/float16.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/float16-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

template <class From, class To>
HWY_INLINE void convert(const From* x, To* y, int64_t count) {
  for (; count >= kLanes; count -= kLanes, x += kLanes, y += kLanes) store(load(x), y);
  if (count <= 0) return;
  From from[kLanes] = {};
  To to[kLanes];
  std::copy_n(x, count, from);
  store(load(from), to);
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

void narrow_to_float16(const float* x, uint16_t* y, int64_t count) {
  KILN_DISPATCH(narrow)(x, y, count);
}

void float32_to_float16(const float* x, uint16_t* y, int64_t count, Workspace& workspace) {
  for_row_ranges(count, 1, workspace, [&](int64_t begin, int64_t end) {
    KILN_DISPATCH(narrow)(x + begin, y + begin, end - begin);
  });
}

}  // namespace kiln::cpu
#endif
