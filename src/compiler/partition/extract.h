#pragma once

#include <memory>
#include <vector>

#include "compiler/partition/dependencies.h"

namespace kiln::partition {

/// One partition's nodes, as a graph that shares nothing changeable with any other.
struct Piece {
  std::unique_ptr<Graph> graph;
  /// The model's value for each of the graph's inputs.
  std::vector<int> inputs;
};

/// A model's values are numbered: its graph's inputs, and then the outputs of each piece in turn.
struct Pieces {
  std::vector<Piece> pieces;
  /// The value of each of the model's outputs.
  std::vector<int> outputs;
};

/// Cuts a graph. Each node that neither floats nor is an input belongs to one of `parts`, which
/// read only from those before them. The `Return` belongs to the part that is to give the outputs
/// that no part computes, if there are any. The first part takes `kept_inputs` even if it does not
/// read them.
///
/// A piece that mentions the inputs' sizes takes every dynamic input, perhaps only for its shape,
/// and checks all that is required of those sizes. A size that another piece finds as it runs
/// arrives as an axis of an empty tensor. The shape of whatever else arrives is checked.
Pieces extract(const Dependencies& dependencies, const std::vector<std::vector<const Node*>>& parts,
               const Values& kept_inputs);

}  // namespace kiln::partition
