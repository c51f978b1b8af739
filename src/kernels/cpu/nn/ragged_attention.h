#pragma once

#include <span>

#include "kernels/cpu/nn/attention.h"

namespace kiln::cpu {

/// Attention within each row of a batch, whose real tokens lie end to end as the one row of
/// `packed`. Its mask is that of the padded batch. `slots` is as for `RaggedAttention`.
void ragged_attention(const AttentionParams& packed, std::span<const int64_t> slots, int64_t length,
                      Workspace& workspace);

}  // namespace kiln::cpu
