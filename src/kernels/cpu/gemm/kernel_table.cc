#include "kernels/cpu/gemm/kernel_table.h"

#include <algorithm>

#include "common/base/error.h"

namespace kiln::cpu {
namespace {

bool takes(const GemmKernel& entry, ActivationType activations) {
  return entry.activations == activations || (entry.activations == ActivationType::kInt8Blocks &&
                                              activations == ActivationType::kNarrowBlocks);
}

}  // namespace

std::vector<GemmKernel> join_targets(std::initializer_list<const GemmKernels*> targets) {
  std::vector<GemmKernel> entries;
  for (const GemmKernels* target : targets) {
    if (target) entries.insert(entries.end(), target->begin(), target->end());
  }
  return entries;
}

GemmTable::GemmTable(std::initializer_list<std::vector<GemmKernel>> families) {
  for (const auto& family : families) rows_.insert(rows_.end(), family.begin(), family.end());
}

const GemmKernel& GemmTable::choose(ActivationType activations, WeightLayout weights,
                                    const GemmShape& shape) const {
  const Features active = active_features().load(std::memory_order_relaxed);
  const auto found = std::ranges::find_if(rows_, [&](const GemmKernel& entry) {
    return takes(entry, activations) && entry.weights == weights &&
           has_all(active, entry.features) && (!entry.accepts || entry.accepts(shape));
  });
  KILN_ASSERT(found != rows_.end());
  return *found;
}

const GemmKernel& float_gemm_kernel() {
  static const GemmTable table{float_gemm_kernels()};
  return table.choose(ActivationType::kFloat32, WeightLayout::kFloat32, {});
}

const GemmKernel& bfloat16_gemm_kernel(const GemmShape& shape) {
  static const GemmTable table{amx_bfloat16_gemm_kernels(), bfloat16_gemm_kernels()};
  return table.choose(ActivationType::kBfloat16, WeightLayout::kPairs, shape);
}

const GemmKernel& integer_gemm_kernel(const GemmShape& shape) {
  static const GemmTable table{amx_gemm_kernels(), integer_gemm_kernels()};
  return table.choose(ActivationType::kUint8, WeightLayout::kInt8, shape);
}

const GemmKernel& weight_only_gemm_kernel(WeightLayout weights, const GemmShape& shape) {
  static const GemmTable table{weight_only_gemm_kernels()};
  return table.choose(ActivationType::kFloat32, weights, shape);
}

const GemmKernel& block_gemm_kernel(ActivationType activations, WeightLayout weights,
                                    const GemmShape& shape) {
  static const GemmTable table{amx_block_gemm_kernels(), block_gemm_kernels()};
  return table.choose(activations, weights, shape);
}

}  // namespace kiln::cpu
