#pragma once

#include <cstdint>

// docs/limits.md states these. Each is far above what real models need.

namespace kiln::frontend {

/// Subgraphs and function calls inside one another, counted together.
inline constexpr int kMaxNesting = 64;

/// Nodes in a model, with each function call expanded.
inline constexpr int64_t kMaxNodes = 2'000'000;

/// Loop bodies and the nodes after an If may be imported several times. All of the work together
/// may be this many times the model's nodes, plus `kSpareImports`.
inline constexpr int64_t kMaxImportsPerNode = 64;
inline constexpr int64_t kSpareImports = 10'000;

/// Of all of a model's sparse tensors, once they are dense.
inline constexpr int64_t kMaxSparseBytes = int64_t{4} << 30;

}  // namespace kiln::frontend
