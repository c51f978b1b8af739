#pragma once

#include <cstdint>
#include <span>

#include "common/base/workspace.h"
#include "common/op_defs/elementwise_program.h"

namespace kiln::cpu {

inline constexpr int kMaxElementwiseRank = 16;

/// A dense tensor whose shape broadcasts to the output's, as in NumPy.
struct ElementwiseInput {
  const float* data = nullptr;
  std::span<const int64_t> shape;
};

/// Runs a program of at least one step. `output` may be the memory of an input of the same size.
void elementwise(const ElementwiseProgram& program, std::span<const ElementwiseInput> inputs,
                 float* output, std::span<const int64_t> shape, Workspace& workspace);

/// Runs a program of one input on a block of a matrix, on the calling thread.
void apply_in_place(const ElementwiseProgram& program, float* data, int64_t rows, int64_t columns,
                    int64_t row_stride);

}  // namespace kiln::cpu
