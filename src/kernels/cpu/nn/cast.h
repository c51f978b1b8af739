#pragma once

#include <cstdint>

#include "common/base/dtype.h"
#include "common/base/workspace.h"

namespace kiln::cpu {

/// Whether `cast` takes these types: those that half-precision and quantized models pass through.
bool has_tuned_cast(DType from, DType to);

/// Gives the results of `convert_elements`. The buffers must not overlap.
void cast(DType from, const void* x, DType to, void* y, int64_t count, Workspace& workspace);

}  // namespace kiln::cpu
