#pragma once

#include <optional>

#include "compiler/ops/blocks.h"

namespace kiln::gpu {

/// The transpose of a matmul's weights, two to a byte, if they are stored as four-bit integers with
/// scales for each column or for blocks of one.
std::optional<BlockOperands> pack_nibbles(Value weights);

}  // namespace kiln::gpu
