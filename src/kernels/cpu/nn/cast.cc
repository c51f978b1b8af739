#include "kernels/cpu/nn/cast.h"

#include <algorithm>
#include <bit>

#include "kernels/cpu/nn/native_types.h"
#include "kernels/cpu/simd/axis_view.h"
#include "kernels/cpu/simd/float16.h"

// The loops are plain enough for the compiler to vectorize, and wait on memory at any width.

namespace kiln::cpu {
namespace {

/// False for NaN, too.
bool all_fit_int32(const float* x, int64_t count) {
  constexpr auto kLimit = std::bit_cast<int32_t>(0x1p31f);
  int32_t misfits = 0;
  for (int64_t i = 0; i < count; ++i) {
    misfits |= static_cast<int32_t>((std::bit_cast<int32_t>(x[i]) & INT32_MAX) >= kLimit);
  }
  return misfits == 0;
}

/// Each element goes by way of a `Middle`, which is 0 or 1 for bool.
template <class From, class Middle, class To>
void convert_through(const void* x, void* y, int64_t count) {
  std::transform(static_cast<const From*>(x), static_cast<const From*>(x) + count,
                 static_cast<To*>(y),
                 [](From v) { return static_cast<To>(static_cast<Middle>(v)); });
}

template <class From, class Middle = From>
void convert_from(const void* x, DType to, void* y, int64_t count) {
  if (to == DType::kBool) return convert_through<From, bool, uint8_t>(x, y, count);
  if (to == DType::kFloat32) return convert_through<From, Middle, float>(x, y, count);
  with_common_integer(to, [&]<class To> { convert_through<From, Middle, To>(x, y, count); });
}

void convert_piece(DType from, const void* x, DType to, void* y, int64_t count,
                   const ConvertOptions& options) {
  using enum DType;
  if (from != to && (is_common_integer(to) || to == kFloat32 || to == kBool)) {
    if (from == kBool) return convert_from<uint8_t, bool>(x, to, y, count);
    if (is_common_integer(from)) {
      return with_common_integer(from, [&]<class From> { convert_from<From>(x, to, y, count); });
    }
    if (from == kFloat32 && (to == kBool || all_fit_int32(static_cast<const float*>(x), count))) {
      return convert_from<float, int32_t>(x, to, y, count);
    }
  }
  convert_elements(from, x, to, y, count, options);
}

}  // namespace

void cast(DType from, const void* x, DType to, void* y, int64_t count, Workspace& workspace,
          const ConvertOptions& options) {
  using enum DType;
  if (from == kFloat16 && to == kFloat32) {
    return float16_to_float32(static_cast<const uint16_t*>(x), static_cast<float*>(y), count,
                              workspace);
  }
  if (from == kFloat32 && to == kFloat16) {
    return float32_to_float16(static_cast<const float*>(x), static_cast<uint16_t*>(y), count,
                              workspace);
  }
  // Floats are read twice, so they go in pieces that stay in the cache.
  constexpr int64_t kPiece = 4096;
  for_row_ranges(count, 1, workspace, [&](int64_t begin, int64_t end) {
    for (; begin < end; begin += kPiece) {
      convert_piece(from, static_cast<const std::byte*>(x) + begin * element_size(from), to,
                    static_cast<std::byte*>(y) + begin * element_size(to),
                    std::min(end - begin, kPiece), options);
    }
  });
}

}  // namespace kiln::cpu
