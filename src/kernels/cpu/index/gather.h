#pragma once

#include <cstdint>

#include "common/base/tensor_view.h"
#include "common/base/workspace.h"

// The ops of the same names, for elements of any type and int64 indices. Each throws for an index
// that is out of range.

namespace kiln::cpu {

void gather(const TensorView& x, const TensorView& indices, int64_t axis, const TensorView& y,
            Workspace& workspace);

void gather_elements(const TensorView& x, const TensorView& indices, int64_t axis,
                     const TensorView& y, Workspace& workspace);

void gather_nd(const TensorView& x, const TensorView& indices, int64_t batch_axes,
               const TensorView& y, Workspace& workspace);

/// Replaces elements of `y`, in row-major order.
void scatter_elements(const TensorView& y, const TensorView& indices, int64_t axis,
                      const TensorView& updates);

int64_t count_true(const TensorView& mask);

/// Writes [rank, count] coordinates, given `count_true`.
void non_zero(const TensorView& mask, int64_t count, int64_t* coordinates);

}  // namespace kiln::cpu
