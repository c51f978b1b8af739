#include "kernels/cpu/int8/matmul.h"

#include "kernels/cpu/int8/direct.h"
#include "kernels/cpu/int8/format.h"

namespace kiln::cpu {

void integer_matmul(const IntegerMatmul& gemm, Workspace& workspace) {
  if (gemm.m == 0 || gemm.n == 0) return;
  const Extent size = {gemm.m, 1};
  integer_convolve_direct({.filter = matrix_filter(gemm.k, gemm.n),
                           .packed_filter = gemm.packed_b,
                           .input_size = size,
                           .output_size = size,
                           .input = gemm.a,
                           .input_stride = gemm.a_stride,
                           .input_scale = {gemm.row_scales ? 1 : gemm.a_scale.scale,
                                           gemm.row_zero_points ? 0 : gemm.a_scale.zero_point},
                           .epilogue = gemm.epilogue},
                          {gemm.row_scales, gemm.row_zero_points}, workspace);
}

}  // namespace kiln::cpu
