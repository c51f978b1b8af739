#include "kernels/cpu/bfloat16/matrix_kernel.h"

namespace kiln::cpu {

std::vector<GemmKernel> amx_bfloat16_gemm_kernels() {
#if defined(__x86_64__) && defined(__linux__)
  return {MatrixKernel<Amx>::entry()};
#else
  return {};
#endif
}

}  // namespace kiln::cpu
