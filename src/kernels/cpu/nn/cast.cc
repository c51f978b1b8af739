#include "kernels/cpu/nn/cast.h"

#include <algorithm>
#include <bit>

#include "common/base/convert.h"
#include "common/base/error.h"
#include "kernels/cpu/simd/axis_view.h"
#include "kernels/cpu/simd/float16.h"

// The loops are plain enough for the compiler to vectorize, and wait on memory at any width.

namespace kiln::cpu {
namespace {

template <class From>
void to_floats(const void* x, void* y, int64_t count, Workspace& workspace) {
  for_row_ranges(count, 1, workspace, [&](int64_t begin, int64_t end) {
    std::transform(static_cast<const From*>(x) + begin, static_cast<const From*>(x) + end,
                   static_cast<float*>(y) + begin, [](From v) { return static_cast<float>(v); });
  });
}

/// False for NaN, too.
bool all_fit_int32(const float* x, int64_t count) {
  constexpr auto kLimit = std::bit_cast<int32_t>(0x1p31f);
  int32_t misfits = 0;
  for (int64_t i = 0; i < count; ++i) {
    misfits |= static_cast<int32_t>((std::bit_cast<int32_t>(x[i]) & INT32_MAX) >= kLimit);
  }
  return misfits == 0;
}

void to_int32(const float* x, int32_t* y, int64_t count, Workspace& workspace) {
  for_row_ranges(count, 1, workspace, [&](int64_t begin, int64_t end) {
    if (all_fit_int32(x + begin, end - begin)) {
      std::transform(x + begin, x + end, y + begin,
                     [](float v) { return static_cast<int32_t>(v); });
    } else {
      convert_elements(DType::kFloat32, x + begin, DType::kInt32, y + begin, end - begin);
    }
  });
}

}  // namespace

bool has_tuned_cast(DType from, DType to) {
  using enum DType;
  if (from == kFloat32) return to == kFloat16 || to == kInt32;
  return to == kFloat32 && (from == kFloat16 || from == kInt32 || from == kInt8 || from == kUint8);
}

void cast(DType from, const void* x, DType to, void* y, int64_t count, Workspace& workspace) {
  using enum DType;
  KILN_ASSERT(has_tuned_cast(from, to));
  if (from == kInt8) return to_floats<int8_t>(x, y, count, workspace);
  if (from == kUint8) return to_floats<uint8_t>(x, y, count, workspace);
  if (from == kInt32) return to_floats<int32_t>(x, y, count, workspace);
  if (from == kFloat16) {
    return float16_to_float32(static_cast<const uint16_t*>(x), static_cast<float*>(y), count,
                              workspace);
  }
  const auto* floats = static_cast<const float*>(x);
  if (to == kInt32) return to_int32(floats, static_cast<int32_t*>(y), count, workspace);
  float32_to_float16(floats, static_cast<uint16_t*>(y), count, workspace);
}

}  // namespace kiln::cpu
