#pragma once

#include <vector>

#include "compiler/partition/dependencies.h"
#include "compiler/partition/problem.h"
#include "compiler/partition/target.h"

namespace kiln::partition {

/// A graph as a problem of bytes and seconds.
struct CostModel {
  Problem problem;
  /// For each node of the problem, those of the graph, in order. The `Return` is among them only if
  /// there is an output that no other computes.
  std::vector<std::vector<const Node*>> members;
};

enum class Grain : uint8_t {
  kFusions,  ///< Nodes that a backend is likely to fuse stay together.
  kNodes,
};

/// `weights` are inputs of the graph. Throws one error that lists the nodes that no target
/// supports.
CostModel build_cost_model(const Dependencies& dependencies, const std::vector<Target>& targets,
                           const Values& weights, Grain grain);

}  // namespace kiln::partition
