#pragma once

#include <cstdint>
#include <span>

#include "base/workspace.h"

namespace kiln::cpu {

inline constexpr int kMaxTransposeRank = 16;

/// Permutes a dense tensor of any 4-byte type. `shape` is the input's, and the output's axis `i` is
/// the input's axis `permutation[i]`. The buffers must not overlap.
void transpose(std::span<const int64_t> shape, std::span<const int64_t> permutation, const void* x,
               void* y, Workspace& workspace);

}  // namespace kiln::cpu
