#pragma once

#include <cstdint>

#include "common/base/workspace.h"
#include "kernels/cpu/conv/conv.h"
#include "kernels/cpu/gemm/blocking.h"
#include "kernels/cpu/gemm/matmul.h"

// Convolution as a GEMM whose rows are the windows of the input, read where they lie.
// Each group's weights are one packed matrix, with rows in the order [z][y][x][input channel].

namespace kiln::cpu {

/// Whether output pixel `i` depends on input pixel `i` alone.
bool is_pointwise(const ConvParams& conv);

/// Whether it is pointwise, of one group, and has its channels last.
bool is_matmul(const ConvParams& conv);
Matmul as_matmul(const ConvParams& conv);

/// The filter whose input channels are this one's pairs. Each group's last may be half empty.
ConvFilter in_pairs(ConvFilter filter);

/// A convolution in bfloat16 as `convolve_direct` takes it: with its filter `in_pairs`, and its
/// input rounded into scratch memory unless it holds pairs.
ConvParams with_paired_input(ConvParams conv, Workspace& workspace);

int64_t packed_direct_size(const ConvFilter& filter);
void pack_direct(const ConvFilter& filter, const float* weights, FilterStrides strides,
                 float* packed, bool in_bfloat16 = false);
void convolve_direct(const ConvParams& conv, Workspace& workspace);

/// A convolution's input, seen as a matrix with a row for each output pixel of the batch.
class WindowMatrix {
 public:
  /// Takes scratch memory for views of up to `max_rows`, and may copy the input in parallel.
  WindowMatrix(const ConvParams& conv, int64_t max_rows, Workspace& workspace);

  /// Lasts until the same worker asks again.
  LeftOperand view(int64_t group, IndexRange rows, int worker) const;

 private:
  void copy_input(Workspace& workspace);

  /// Describes the copy of the input, if there is one.
  ConvParams conv_;
  int64_t group_stride_;
  /// A window's row is this many runs of `depth_` elements.
  int64_t runs_per_row_;
  int64_t depth_;
  bool is_plain_matrix_ = false;
  const float* zeros_ = nullptr;
  PerWorker<const float*> tables_ = {};
};

}  // namespace kiln::cpu
