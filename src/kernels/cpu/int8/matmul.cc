#include "kernels/cpu/int8/matmul.h"

#include "kernels/cpu/int8/direct.h"
#include "kernels/cpu/int8/format.h"

namespace kiln::cpu {

void integer_matmul(const IntegerMatmul& product, Workspace& workspace) {
  if (product.m == 0 || product.n == 0) return;
  const Extent size = {product.m, 1};
  convolve_bytes_directly(
      {.filter = matrix_filter(product.k, product.n),
       .packed_filter = product.packed_b,
       .input_size = size,
       .output_size = size,
       .input = product.a,
       .input_stride = product.a_stride,
       .input_scale = {product.row_scales ? 1 : product.a_scale.scale,
                       product.row_zero_points ? 0 : product.a_scale.zero_point},
       .epilogue = product.epilogue},
      {product.row_scales, product.row_zero_points}, workspace);
}

}  // namespace kiln::cpu
