#pragma once

#include <cstdint>
#include <span>

#include "common/base/workspace.h"
#include "common/op_defs/elementwise_program.h"
#include "kiln/dtype.h"

namespace kiln::cpu {

inline constexpr int kMaxElementwiseRank = 16;

/// A dense tensor whose shape broadcasts to the output's, as in NumPy.
struct ElementwiseInput {
  const void* data = nullptr;
  std::span<const int64_t> shape;
  /// Or bool, which the program reads as masks, or uint8 or int8, which it reads as floats.
  DType dtype = DType::kFloat32;
};

/// Runs a program of at least one step. `output` may be the memory of an input of the same size and
/// type. With `gives_bytes`, the program gives masks, which are written as bytes of 0 or 1.
void elementwise(const ElementwiseProgram& program, std::span<const ElementwiseInput> inputs,
                 void* output, std::span<const int64_t> shape, Workspace& workspace,
                 bool gives_bytes = false);

/// Runs a program of one input on a block of a matrix, on the calling thread.
void apply_in_place(const ElementwiseProgram& program, float* data, int64_t rows, int64_t columns,
                    int64_t row_stride);

}  // namespace kiln::cpu
