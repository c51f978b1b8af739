#pragma once

#include <array>
#include <cstdint>

#include "common/op_defs/elementwise_program.h"
#include "kiln/dtype.h"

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

  /// By `UnaryFn`.
  std::array<Unary, static_cast<int>(UnaryFn::kGeluTanh) + 1> unary;
  /// By `BinaryFn`; null for those that no program may use.
  std::array<BinaryForms, static_cast<int>(BinaryFn::kLessEqual) + 1> binary;

  /// Turns bools into masks, and uint8 or int8 into floats.
  void (*widen)(DType from, const uint8_t* x, float* y, int64_t count);
  /// Turns masks into bytes of 0 or 1.
  void (*narrow)(const float* x, uint8_t* y, int64_t count);

  /// Copies a block between matrices. A stride of 0 in the source repeats one row.
  void (*copy_rows)(const float* from, int64_t from_stride, float* to, int64_t to_stride,
                    int64_t rows, int64_t columns);
  /// Fills each row of a dense matrix with its element of `column`.
  void (*repeat_column)(const float* column, float* to, int64_t rows, int64_t columns);
};

/// The loops for this processor.
const ElementwiseLoops& elementwise_loops();

}  // namespace kiln::cpu
