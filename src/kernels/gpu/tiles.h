#pragma once

#include <string>

#include "kernels/gpu/launch.h"

// What matmuls, convolutions and distances share. A work-group computes a square tile of results
// from strips of its two operands, which it stages in shared memory. Each thread keeps 4 x 4
// results in registers, so it does 16 multiplications for every 8 values that it reads.

namespace kiln::gpu {

/// One operand: `count` rows of the left one or columns of the right one, and the strides from one
/// of those to the next and along the axis that is summed over.
KILN_GPU_STRUCT(Operand, int count; int stride; int depth_stride;);

inline Operand operand(int64_t count, int64_t stride, int64_t depth_stride) {
  return {to_int32(count), to_int32(stride), to_int32(depth_stride)};
}

/// The work-groups of one matrix of results, in the plan's first kernel.
int64_t tile_count(const Queue& queue, int64_t rows, int64_t columns);

/// Declares `find_tile`, `stage`, `multiply_strips` and their macros. It must follow `storage`.
std::string tile_functions();

}  // namespace kiln::gpu
