#include "kernels/cpu/gemm/microkernel.h"

#include "kernels/cpu/gemm/blocking.h"
#include "kernels/cpu/gemm/kernel_table.h"
#include "kernels/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/gemm/microkernel.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/gemm/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {

constexpr GemmKernel kFloatEntries[] = {{.activations = ActivationType::kFloat32,
                                         .weights = WeightLayout::kFloat32,
                                         .features = kTargetFeatures,
                                         .split = split_float_gemm,
                                         .panels = ceil_div(kTileColumns, kPanelWidth),
                                         .multiply = multiply_strip<FloatProduct>,
                                         .multiply_row = multiply_row<FloatProduct>}};
constexpr GemmKernels kFloatKernels = kFloatEntries;

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

std::vector<GemmKernel> float_gemm_kernels() {
  return join_targets(KILN_EACH_TARGET(kFloatKernels));
}

}  // namespace kiln::cpu
#endif
