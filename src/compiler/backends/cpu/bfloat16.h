#pragma once

#include "compiler/ir/graph.h"

// What the cpu backend makes of `Origin::allows_bfloat16`.

namespace kiln::cpu {

/// Whether a matmul, a convolution or an attention may compute in bfloat16, and would gain by it.
bool suits_bfloat16(const Node& node);

/// The weights as a float32 constant, if they are stored in 16 bits. Packing narrows them again.
Value unstored_halves(Value weights);

/// The weights as a cast of bfloat16, if they are a float32 constant.
Value stored_as_bfloat16(Value weights);

/// Stores the embedding tables in bfloat16.
void narrow_tables(Graph& graph);

/// Has a bfloat16 layer round its result, where only such layers read it. They would each round it.
void keep_bfloat16_between_layers(Graph& graph);

}  // namespace kiln::cpu
