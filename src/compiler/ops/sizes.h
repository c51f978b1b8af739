#pragma once

#include <optional>

#include "common/op_defs/sizes.h"
#include "compiler/ir/graph.h"

namespace kiln {

/// The most elements that a tensor of sizes may have.
inline constexpr int64_t kMaxSymbolicElements = 64;

Types infer(const Sizes& op, TypeRules& rules);
Types infer(const ReadSizes& op, TypeRules& rules);
Types infer(const Iota& op, TypeRules& rules);

/// An int64 vector, or scalar, that holds sizes.
Value sizes_vector(Graph& graph, const Dims& values);
Value size_scalar(Graph& graph, const Dim& value);
Value iota(Graph& graph, const Dim& count);

/// The elements of a small integer or bool tensor, if they are constants or sizes.
std::optional<Dims> known_sizes(Value x);

/// The elements of an integer tensor of a fixed shape, as sizes within `kMaxSize` of zero. Those
/// that only a run can tell become fresh symbols, which may be negative.
Dims read_sizes(Value x);

}  // namespace kiln
