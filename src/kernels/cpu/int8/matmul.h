#pragma once

#include <cstddef>
#include <cstdint>

#include "common/base/workspace.h"
#include "kernels/cpu/int8/epilogue.h"

namespace kiln::cpu {

/// epilogue(a[m][k] * b[k][n]). Any size may be zero. The output may not overlap `a`.
struct IntegerMatmul {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  const uint8_t* a = nullptr;
  int64_t a_stride = 0;
  ActivationScale a_scale;
  /// Each is optional, has an element for each row, and takes the place of its part of `a_scale`.
  const float* row_scales = nullptr;
  const uint8_t* row_zero_points = nullptr;
  const std::byte* packed_b = nullptr;  ///< From `pack_integer_matrix`.
  IntegerEpilogue epilogue;
};

/// Gives the same bits on any number of threads. Takes scratch memory.
void integer_matmul(const IntegerMatmul& gemm, Workspace& workspace);

}  // namespace kiln::cpu
