#pragma once

#include <cstdint>
#include <span>

#include "common/base/workspace.h"
#include "kernels/cpu/image/pool.h"

namespace kiln::cpu {

/// Pools a dense [outer, axes..., inner] tensor along one axis after another. So it takes any rank
/// and either layout, and costs the sum of a window's sides in place of their product.
void pool_separably(int64_t outer, std::span<const PoolAxis> axes, int64_t inner, PoolKind kind,
                    const float* x, float* y, Workspace& workspace);

}  // namespace kiln::cpu
