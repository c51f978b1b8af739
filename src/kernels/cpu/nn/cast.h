#pragma once

#include <cstdint>

#include "common/base/convert.h"
#include "common/base/workspace.h"

namespace kiln::cpu {

/// Gives the results of `convert_elements`. The buffers must not overlap.
void cast(DType from, const void* x, DType to, void* y, int64_t count, Workspace& workspace,
          const ConvertOptions& options = {});

}  // namespace kiln::cpu
