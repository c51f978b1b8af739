#pragma once

#include <cstdint>

#include "common/base/workspace.h"
#include "kernels/cpu/image/pool.h"
#include "kernels/cpu/int8/epilogue.h"

namespace kiln::cpu {

/// For `PoolKind::kMax`. The output has the input's scale. A window with no input in it gives 0.
void max_pool_bytes(const PoolParams& params, const uint8_t* x, uint8_t* y, Workspace& workspace);

/// The real mean of each channel: dense [batch, pixels, channels] to [batch, channels].
/// `quantize_bytes` makes bytes of it.
void quantized_global_average_pool(const uint8_t* x, int64_t batch, int64_t pixels,
                                   int64_t channels, ActivationScale scale, float* y,
                                   Workspace& workspace);

}  // namespace kiln::cpu
