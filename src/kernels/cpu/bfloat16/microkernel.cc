// The GEMM entries that multiply pairs of bfloat16 in vectors.

#include "kernels/cpu/gemm/blocking.h"
#include "kernels/cpu/gemm/kernel_table.h"
#include "kernels/cpu/simd/float16.h"
#include "kernels/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/bfloat16/microkernel.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/gemm/tiles-inl.h"
#include "kernels/cpu/simd/bfloat16-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

// Without the instructions, both operands are widened for the float32 micro-kernel.

LeftOperand widen_rows(const LeftOperand& a, int64_t rows, float* scratch) {
  const int64_t depth = 2 * a.segments * a.depth;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t segment = 0; segment < a.segments; ++segment) {
      widen_halves(DType::kBfloat16, reinterpret_cast<const uint16_t*>(a.run(row, segment)),
                   scratch + row * depth + 2 * segment * a.depth, 2 * a.depth);
    }
  }
  return {.data = scratch, .stride = depth, .depth = depth};
}

void multiply_widened(const MicrokernelArgs& args) {
  MicrokernelArgs wide = args;
  wide.b = args.scratch;
  wide.panel_stride = args.a.depth * kPanelWidth;
  float* to = args.scratch;
  for (int64_t panel = 0; panel < ceil_div(args.columns, kPanelWidth); ++panel) {
    const Pair* from = args.b + panel * args.panel_stride;
    for (int64_t k = 0; k < args.a.depth; k += 2, from += kPanelWidth, to += 2 * kPanelWidth) {
      for (int64_t i = 0; i < kPanelWidth; i += kLanes) {
        const Floats pairs = load(from + i);
        store(first_of(pairs), to + i);
        store(second_of(pairs), to + kPanelWidth + i);
      }
    }
  }
  float_gemm_kernel().multiply(wide);
}

constexpr GemmKernel pair_entry(Features features, void (*multiply)(const MicrokernelArgs&),
                                void (*multiply_row)(const MicrokernelArgs&)) {
  return {.activations = ActivationType::kBfloat16,
          .weights = WeightLayout::kPairs,
          .features = features,
          .split = split_float_gemm,
          .panels = ceil_div(kTileColumns, kPanelWidth),
          .multiply = multiply,
          .multiply_row = multiply_row};
}

constexpr GemmKernel widening_entry() {
  GemmKernel entry = pair_entry(kTargetFeatures, multiply_widened, multiply_row<PlainPairs>);
  entry.max_depth /= 2;
  entry.copy_rows = widen_rows;
  return entry;
}

}  // namespace

constexpr GemmKernel kPairEntries[] = {
#ifdef KILN_HAS_NATIVE_PAIRS
    pair_entry(kTargetFeatures | kPairFeatures, multiply_strip<NativePairs>,
               multiply_row<NativePairs>),
#endif
    widening_entry(),
};
constexpr GemmKernels kPairKernels = kPairEntries;

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

std::vector<GemmKernel> bfloat16_gemm_kernels() {
  return join_targets(KILN_EACH_TARGET(kPairKernels));
}

}  // namespace kiln::cpu
#endif
