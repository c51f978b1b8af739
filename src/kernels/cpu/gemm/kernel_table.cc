#include "kernels/cpu/gemm/kernel_table.h"

#include <algorithm>

#include "common/base/error.h"

namespace kiln::cpu {

std::vector<GemmKernel> join_targets(std::initializer_list<const GemmKernels*> targets) {
  std::vector<GemmKernel> rows;
  for (const GemmKernels* target : targets) {
    if (target) rows.insert(rows.end(), target->begin(), target->end());
  }
  return rows;
}

const GemmKernel& choose_gemm_kernel(ActivationType activations, WeightLayout weights,
                                     const GemmShape& shape) {
  static const std::vector<GemmKernel> table = [] {
    std::vector<GemmKernel> rows;
    for (const auto family :
         {float_gemm_kernels, amx_gemm_kernels, integer_gemm_kernels, weight_only_gemm_kernels}) {
      std::ranges::copy(family(), std::back_inserter(rows));
    }
    return rows;
  }();
  const Features active = active_features().load(std::memory_order_relaxed);
  const auto found = std::ranges::find_if(table, [&](const GemmKernel& row) {
    return row.activations == activations && row.weights == weights &&
           has_all(active, row.features) && (!row.accepts || row.accepts(shape));
  });
  KILN_ASSERT(found != table.end());
  return *found;
}

}  // namespace kiln::cpu
