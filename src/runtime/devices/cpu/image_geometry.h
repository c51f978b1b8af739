#pragma once

#include "common/op_defs/window.h"
#include "kernels/cpu/conv/conv.h"
#include "kernels/cpu/image/pool.h"
#include "kernels/interface/kernel.h"

namespace kiln::cpu {

/// Of [batch, spatial..., channels], with one to three spatial axes.
Extent image_size(IntsView shape);

/// Whether `PoolParams` can describe it.
bool is_tuned_pool(const Pool& op);

/// For any pool but a sum.
PoolKind pool_kind(const Pool& op);

/// In these two, the pool's result is the call's.
PoolAxis describe_pool_axis(const Pool& op, const KernelCall& call, int axis, int64_t input);
PoolParams describe_pool(const Pool& op, const KernelCall& call, Extent input);

}  // namespace kiln::cpu
