#pragma once

#include "common/op_defs/linear.h"
#include "compiler/ir/graph.h"

namespace kiln {

Types infer(const MatMul& op, TypeRules& rules);
Types infer(const Attention& op, TypeRules& rules);
Types infer(const RaggedAttention& op, TypeRules& rules);

Value decompose(const Attention& op, const Values& inputs);
Value decompose(const RaggedAttention& op, const Values& inputs);

/// As NumPy's matmul, so either operand may be a vector.
Value matmul(Value a, Value b);
/// Bools [queries, keys]: whether query i sees the key, as it does those up to i + `offset`.
Value causal_mask(Graph& graph, const Dim& queries, const Dim& keys, const Dim& offset);

/// The mask may be null, or of any rank up to 4.
Value attention(const Attention& op, Value q, Value k, Value v, Value mask);

/// Adds the mask to the scores, or has it hide them, as the op says.
Value masked_scores(const Attention& op, Value scores, Value mask);

}  // namespace kiln
