#pragma once

#include "common/op_defs/elementwise.h"
#include "common/registry/registry.h"
#include "compiler/ir/graph.h"

// The cpu backend's own passes, in the order that they run.

namespace kiln::cpu {

/// Finds the group and instance norms that are written as norms of rows, and moves their channels
/// last.
void recognize_group_norms(Graph& graph);
/// Takes a gain or a bias into the `GroupNorm` before it.
std::optional<Value> absorb_into_group_norm(Match<Binary> match);

/// Gives GridSample and RoiAlign their channels last, ahead of the pass that cancels transposes.
void select_samplers(Graph& graph);

/// Computes an attention's queries, keys and values in one matmul, where they share their input.
void merge_projections(Graph& graph);

/// Whether `select_kernels` can take this convolution once its channels are last.
bool has_tuned_conv(const Node& node);

/// Replaces matmuls, convolutions, attention and recurrent layers by the ops of
/// `common/op_defs/cpu/float.h`, and packs their constant weights.
void select_kernels(Graph& graph, LargerWeights larger);

/// Has an embedding read its rows from the packed weights of the layer that is tied to it.
void share_tied_tables(Graph& graph);

/// Moves biases, residuals and clamps into the matmul or convolution before them.
void fuse_epilogues(Graph& graph);

/// Merges elementwise ops into programs, and those of one input into the epilogue before them.
void fuse_elementwise(Graph& graph);

/// Joins each depthwise convolution with its neighbors, and convolutions with the pool, the
/// `Concat` or the other convolutions that would read a large image back from memory.
void fuse_conv_chains(Graph& graph);

/// Makes one copy of each run of slices, transposes and broadcasts, and of a `Concat` of such runs.
void fuse_copies(Graph& graph);

}  // namespace kiln::cpu
