#include "kernels/cpu/gemm/epilogue.h"

#include "kernels/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/gemm/epilogue.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/gemm/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

void finish_rows(int64_t rows, int64_t columns, const float* sums, int64_t sums_stride,
                 const Epilogue& epilogue, float* c, int64_t c_stride) {
  const OutputWriter writer(epilogue, c, c_stride);
  for (int64_t row = 0; row < rows; ++row) {
    for_each_vector(columns, [&](int64_t i, auto part) KILN_SIMD_LAMBDA {
      Floats biased[] = {hn::Add(part.load(sums + row * sums_stride + i), writer.bias(i, part))};
      writer.write(biased, 1, row, i, part);
    });
  }
}

}  // namespace
}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

void finish_sums(int64_t rows, int64_t columns, const float* sums, int64_t sums_stride,
                 const Epilogue& epilogue, float* c, int64_t c_stride) {
  KILN_DISPATCH(finish_rows)(rows, columns, sums, sums_stride, epilogue, c, c_stride);
}

}  // namespace kiln::cpu
#endif
