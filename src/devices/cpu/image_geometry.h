#pragma once

#include "kernels/cpu/conv.h"
#include "kernels/cpu/pool.h"
#include "opset/window.h"
#include "package/kernel.h"

namespace kiln::cpu {

/// Of [batch, height, width, channels] or [batch, width, channels].
Extent image_size(IntsView shape);

/// Whether `PoolParams` can describe it.
bool is_tuned_pool(const Pool& op);

/// The pool's result is the call's.
PoolParams describe_pool(const Pool& op, const KernelCall& call, Extent input);

}  // namespace kiln::cpu
