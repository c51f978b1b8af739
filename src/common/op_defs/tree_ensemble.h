#pragma once

#include "common/base/dtype.h"
#include "common/op_defs/attributes.h"

namespace kiln {

/// Takes each row of x [rows, features] down every tree, and combines the votes of the leaves that
/// it reaches into [rows, targets]. A target that gets no vote is 0.
///
/// A link to a node is the index of a branch, or `~index` of a leaf. Nodes may be shared.
struct TreeEnsemble {
  static constexpr std::string_view kName = "tree_ensemble";
  enum class Aggregate : uint8_t { kSum = 0, kMin = 1, kMax = 2 };
  /// Of a feature against a branch's value, or for `kMember` against its values.
  enum class Test : uint8_t { kLessEqual = 0, kLess = 1, kMember = 2 };

  /// Of x and the result: float32 or float64.
  DType dtype = DType::kFloat32;
  Aggregate aggregate = Aggregate::kSum;
  int64_t targets = 1;
  Ints roots;

  /// One entry for each branch.
  Ints features;
  Ints tests;
  Ints nan_passes;
  Ints if_passed;
  Ints if_failed;
  /// Branch `i` has the `values` in [value_starts[i], value_starts[i + 1]).
  Ints value_starts = {0};
  std::vector<double> values;

  /// Leaf `i` casts the votes in [vote_starts[i], vote_starts[i + 1]).
  Ints vote_starts = {0};
  Ints vote_targets;
  std::vector<double> vote_weights;

  void fields(auto& visit) {
    visit("dtype", dtype), visit("aggregate", aggregate), visit("targets", targets);
    visit("roots", roots), visit("features", features), visit("tests", tests);
    visit("nan_passes", nan_passes), visit("if_passed", if_passed), visit("if_failed", if_failed);
    visit("value_starts", value_starts), visit("values", values);
    visit("vote_starts", vote_starts), visit("vote_targets", vote_targets);
    visit("vote_weights", vote_weights);
  }
};

/// The most branches on any path down each tree. Throws if an index is out of range, or if the
/// links form a cycle.
std::vector<int32_t> checked_tree_depths(const TreeEnsemble& op);

}  // namespace kiln
