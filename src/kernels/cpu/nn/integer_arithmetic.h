#pragma once

#include "common/base/tensor_view.h"
#include "common/base/workspace.h"
#include "common/op_defs/elementwise_program.h"

// Elementwise ops on the types that `is_common_integer`, at their own width. Each gives what its
// portable kernel gives, and `y` may be an operand of its own size.

namespace kiln::cpu {

/// Whether `integer_binary` takes it. The others are rare, or slow at any width.
bool has_integer_loop(BinaryFn fn);

void integer_binary(BinaryFn fn, const TensorView& a, const TensorView& b, const TensorView& y,
                    Workspace& workspace);

/// For elements of any type that is 1, 4 or 8 bytes wide.
void select(const TensorView& condition, const TensorView& a, const TensorView& b,
            const TensorView& y, Workspace& workspace);

}  // namespace kiln::cpu
