#include "kernels/cpu/blocks/matrix_kernel.h"

namespace kiln::cpu {

std::vector<GemmKernel> amx_block_gemm_kernels() {
#if defined(__x86_64__) && defined(__linux__)
  return {BlockMatrixKernel<Amx>::entry(WeightLayout::kNibbleBlocks),
          BlockMatrixKernel<Amx>::entry(WeightLayout::kByteBlocks)};
#else
  return {};
#endif
}

}  // namespace kiln::cpu
