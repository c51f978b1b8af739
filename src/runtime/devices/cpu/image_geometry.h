#pragma once

#include "common/op_defs/window.h"
#include "kernels/cpu/conv/conv.h"
#include "kernels/cpu/nn/pool.h"
#include "kernels/interface/kernel.h"

namespace kiln::cpu {

/// Of [batch, height, width, channels] or [batch, width, channels].
Extent image_size(IntsView shape);

/// Whether `PoolParams` can describe it.
bool is_tuned_pool(const Pool& op);

/// The pool's result is the call's.
PoolParams describe_pool(const Pool& op, const KernelCall& call, Extent input);

}  // namespace kiln::cpu
