#include "kernels/cpu/gemm/kernel_table.h"

#include <algorithm>

#include "common/base/error.h"

namespace kiln::cpu {

std::vector<GemmKernel> join_targets(std::initializer_list<const GemmKernels*> targets) {
  std::vector<GemmKernel> entries;
  for (const GemmKernels* target : targets) {
    if (target) entries.insert(entries.end(), target->begin(), target->end());
  }
  return entries;
}

const GemmKernel& choose_gemm_kernel(ActivationType activations, WeightLayout weights,
                                     const GemmShape& shape) {
  static const std::vector<GemmKernel> table = [] {
    std::vector<GemmKernel> entries;
    for (const auto family :
         {float_gemm_kernels, amx_bfloat16_gemm_kernels, bfloat16_gemm_kernels, amx_gemm_kernels,
          integer_gemm_kernels, weight_only_gemm_kernels, block_gemm_kernels}) {
      std::ranges::copy(family(), std::back_inserter(entries));
    }
    return entries;
  }();
  const Features active = active_features().load(std::memory_order_relaxed);
  const auto found = std::ranges::find_if(table, [&](const GemmKernel& entry) {
    return entry.activations == activations && entry.weights == weights &&
           has_all(active, entry.features) && (!entry.accepts || entry.accepts(shape));
  });
  KILN_ASSERT(found != table.end());
  return *found;
}

}  // namespace kiln::cpu
