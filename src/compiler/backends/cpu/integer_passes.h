#pragma once

#include "compiler/ir/graph.h"

// The passes that put quantized graphs on the integer kernels, in the order that they run.

namespace kiln::cpu {

/// Computes the integer product of two activations in float32, where the model casts it to that.
void multiply_bytes_as_floats(Graph& graph);

/// Whether `select_integer_layers` will take this `MatMulInteger` or `ConvInteger`.
bool has_tuned_integer_sums(const Node& node);

/// Moves int8 activations to uint8, and rewrites a dynamically scaled `MatMulInteger` as a matmul
/// of dequantized operands, which `merge_projections` knows.
void normalize_integers(Graph& graph);

/// Replaces matmuls and convolutions of 8-bit operands by the ops of `common/op_defs/cpu/int8.h`,
/// and packs their constant weights.
void select_integer_layers(Graph& graph);

bool has_integer_layers(const Graph& graph);

/// Does on bytes what lies between a `Dequantize` and a `Quantize`: sums, pools, moves, and any
/// function of one tensor.
void propagate_quantization(Graph& graph);

/// Moves conversions to and from bytes into the integer layer beside them.
void fuse_conversions(Graph& graph);

}  // namespace kiln::cpu
