#pragma once

#include <array>
#include <cstdint>

#include "common/op_defs/elementwise_program.h"

namespace kiln::cpu {

/// The precompiled loops that the steps of an `ElementwiseProgram` run on. In each, the output may
/// be the memory of an input.
struct ElementwiseLoops {
  /// The input and the output share `row_stride`.
  using Unary = void (*)(const float* x, float* y, int64_t rows, int64_t columns,
                         int64_t row_stride);
  using Binary = void (*)(const float* a, const float* b, float* y, int64_t count);

  struct BinaryForms {
    Binary arrays;
    Binary scalar_a;
    Binary scalar_b;
  };

  /// By `UnaryFn`; null for those that do not map floats to floats.
  std::array<Unary, static_cast<int>(UnaryFn::kGeluTanh) + 1> unary;
  /// By `BinaryFn`.
  std::array<BinaryForms, static_cast<int>(BinaryFn::kLeakyRelu) + 1> binary;

  /// Copies a block between matrices. A stride of 0 in the source repeats one row.
  void (*copy_rows)(const float* from, int64_t from_stride, float* to, int64_t to_stride,
                    int64_t rows, int64_t columns);
  /// Fills each row of a dense matrix with its element of `column`.
  void (*repeat_column)(const float* column, float* to, int64_t rows, int64_t columns);
};

/// The loops for this processor.
const ElementwiseLoops& elementwise_loops();

}  // namespace kiln::cpu
