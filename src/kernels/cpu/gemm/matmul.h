#pragma once

#include <cstdint>

#include "common/base/function_ref.h"
#include "common/base/workspace.h"
#include "kernels/cpu/gemm/epilogue.h"
#include "kernels/cpu/gemm/packing.h"

namespace kiln::cpu {

/// c[m][n] = epilogue(a[m][k] * b[k][n]). Any size may be zero. `c` may not overlap `a`.
struct Matmul {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  const float* a = nullptr;
  int64_t a_stride = 0;
  const float* packed_b = nullptr;  ///< From `pack_matrix`.
  float* c = nullptr;
  int64_t c_stride = 0;
  Epilogue epilogue;

  /// Whether it multiplies in bfloat16, with `packed_b` from `pack_paired_matrix`. Then `a` or `c`
  /// may hold pairs too, which its stride counts.
  bool in_bfloat16 = false;
  bool a_is_paired = false;
  bool c_is_paired = false;
};

/// Gives the same bits on any number of threads.
void matmul(const Matmul& gemm, Workspace& workspace);

/// For float32. Stays on the calling thread and needs no scratch, so a parallel loop may call it.
void matmul_serial(const Matmul& gemm);

/// `count` matmuls of like shape, whose operands are not packed.
struct BatchedMatmul {
  /// Where one GEMM's matrices start.
  struct Operands {
    const float* a;
    const float* b;
    float* c;
    const float* residual = nullptr;  ///< Takes the place of the epilogue's.
  };

  int64_t count = 1;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  MatrixStrides a_strides;
  MatrixStrides b_strides;
  int64_t c_stride = 0;
  Epilogue epilogue;
  bool in_bfloat16 = false;
};

/// Any thread may call `locate`, with an index below `count`. Broadcasting is its business.
void batched_matmul(const BatchedMatmul& gemms,
                    FunctionRef<BatchedMatmul::Operands(int64_t index)> locate,
                    Workspace& workspace);

}  // namespace kiln::cpu
