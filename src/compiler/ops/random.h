#pragma once

#include <optional>

#include "common/op_defs/random.h"
#include "compiler/ir/graph.h"

namespace kiln {

Types infer(const Random& op, TypeRules& rules);
Types infer(const Multinomial& op, TypeRules& rules);

/// Without one, no two runs are alike.
using Seed = std::optional<int64_t>;

/// The result is float64 if `dtype` is, and otherwise float32.
Value random(Graph& graph, Random::Distribution distribution, Dims shape, DType dtype, Seed seed);

/// Bools of `shape`, each true with its `probability`, which broadcasts to that.
Value bernoulli(Value probability, Dims shape, Seed seed);

/// Draws `count` int64 classes for each row of logits [N, C].
Value multinomial(Value logits, const Dim& count, Seed seed);

}  // namespace kiln
