#include "kernels/cpu/simd/bfloat16.h"

#include "kernels/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/bfloat16.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/bfloat16-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

template <class Pairs>
void round_lines(int64_t rows, int64_t columns, const float* from, int64_t from_stride, Pair* to,
                 int64_t to_stride) {
  if (from_stride == columns && 2 * to_stride == columns) columns *= rows, rows = 1;
  for (int64_t i = 0; i < rows; ++i) {
    round_line<Pairs>(from + i * from_stride, columns, to + i * to_stride);
  }
}

void round_matrix(int64_t rows, int64_t columns, const float* from, int64_t from_stride, Pair* to,
                  int64_t to_stride) {
#if HWY_TARGET == HWY_AVX3
  if (has_features(kPairFeatures)) {
    return round_lines<NativePairs>(rows, columns, from, from_stride, to, to_stride);
  }
#endif
  round_lines<PlainPairs>(rows, columns, from, from_stride, to, to_stride);
}

void round_down_columns(int64_t rows, int64_t columns, const float* from, Pair* to) {
  pair_rows<PlainPairs>(rows, columns, from, columns, to);
}

}  // namespace
}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

void round_to_pairs(int64_t rows, int64_t columns, const float* from, int64_t from_stride, Pair* to,
                    int64_t to_stride) {
  KILN_DISPATCH(round_matrix)(rows, columns, from, from_stride, to, to_stride);
}

void round_row_pairs(int64_t rows, int64_t columns, const float* from, Pair* to) {
  KILN_DISPATCH(round_down_columns)(rows, columns, from, to);
}

float bfloat16_speedup() {
  // AVX512-BF16's was measured on Zen 5. AMX's is half of what its int8 gains on Emerald Rapids,
  // and Arm's is a cautious share of the instruction's width.
  return has_features(Features::kAmxBf16)      ? 3.5F
         : has_features(Features::kAvx512Bf16) ? 2
         : has_features(Features::kNeonBf16)   ? 1.5F
                                               : 0.9F;
}

}  // namespace kiln::cpu
#endif
