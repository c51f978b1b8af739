#pragma once

#include "common/base/workspace.h"
#include "kernels/cpu/gemm/blocking.h"
#include "kernels/cpu/gemm/kernel_table.h"
#include "kernels/cpu/simd/bfloat16.h"

namespace kiln::cpu {

/// Multiplies the blocks of one GEMM, with what bfloat16 needs around a micro-kernel: scratch
/// memory, and rounding on the way in and out.
class BlockMultiplier {
 public:
  struct Job {
    /// The largest block. In bfloat16 its depth counts pairs.
    GemmShape block;
    /// If positive, the left operand is a plain matrix of so many floats in a row, yet to be
    /// rounded.
    int64_t floats_to_round = 0;
    /// Whether `c` holds pairs.
    bool rounds_output = false;
    /// Whether the whole GEMM is one row of a plain matrix.
    bool is_single_row = false;
  };

  /// For float32, which needs no scratch.
  BlockMultiplier() : BlockMultiplier(false) {}
  explicit BlockMultiplier(bool is_single_row)
      : kernel_(&float_gemm_kernel()), job_{.is_single_row = is_single_row} {}
  BlockMultiplier(const GemmKernel& kernel, const Job& job, Workspace& workspace);

  const GemmKernel& kernel() const { return *kernel_; }

  /// Where a column lies in a row of `c`.
  int64_t output_offset(int64_t column) const { return job_.rounds_output ? column / 2 : column; }

  void multiply(GemmBlock block, int worker) const;
  /// As `multiply_segments`, for a job that rounds nothing.
  void multiply(GemmBlock block, std::span<const IndexRange> runs, int worker) const;

 private:
  void sum(const GemmBlock& block) const;

  const GemmKernel* kernel_;
  Job job_;
  /// So many columns of sums are rounded at a time.
  int64_t sums_width_ = 0;
  PerWorker<Pair> rounded_ = {};
  PerWorker<float> copies_ = {};
  PerWorker<float> sums_ = {};
};

}  // namespace kiln::cpu
