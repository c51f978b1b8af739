#include "common/op_defs/tree_ensemble.h"

#include <algorithm>

namespace kiln {
namespace {

/// Lets a kernel index every table, and two slots for each branch, with 32 bits.
constexpr int64_t kMaxCount = int64_t{1} << 29;

void require_within(const Ints& values, int64_t begin, int64_t end, std::string_view what) {
  for (const int64_t value : values) {
    if (value < begin || value >= end) fail("{} {} is out of range", what, value);
  }
}

bool partitions(const Ints& starts, size_t size) {
  return !starts.empty() && starts.front() == 0 && starts.back() == size &&
         std::is_sorted(starts.begin(), starts.end());
}

void check_tables(const TreeEnsemble& op) {
  const int64_t branches = std::ssize(op.features);
  const int64_t leaves = std::ssize(op.vote_starts) - 1;
  if (std::max({branches, leaves, op.targets, std::ssize(op.roots)}) > kMaxCount) {
    fail("a tree ensemble may have at most {} branches, leaves, trees or targets", kMaxCount);
  }
  if (op.targets < 1) fail("a tree ensemble cannot have {} targets", op.targets);
  if (op.tests.size() != branches || op.nan_passes.size() != branches ||
      op.if_passed.size() != branches || op.if_failed.size() != branches ||
      op.value_starts.size() != branches + 1 || op.vote_targets.size() != op.vote_weights.size() ||
      !partitions(op.value_starts, op.values.size()) ||
      !partitions(op.vote_starts, op.vote_targets.size())) {
    fail("the tables of a tree ensemble disagree in length");
  }
  constexpr auto kMember = static_cast<int64_t>(TreeEnsemble::Test::kMember);
  require_within(op.tests, 0, kMember + 1, "test");
  require_within(op.features, 0, kMaxCount, "feature");
  require_within(op.vote_targets, 0, op.targets, "target");
  for (const Ints* links : {&op.roots, &op.if_passed, &op.if_failed}) {
    require_within(*links, -leaves, branches, "node");
  }
  for (int64_t i = 0; i < branches; ++i) {
    if (op.tests[i] != kMember && op.value_starts[i + 1] != op.value_starts[i] + 1) {
      fail("branch {} must have one threshold", i);
    }
  }
}

}  // namespace

std::vector<int32_t> checked_tree_depths(const TreeEnsemble& op) {
  check_tables(op);
  constexpr int32_t kUnseen = -1;
  constexpr int32_t kOnPath = -2;
  std::vector<int32_t> heights(op.features.size(), kUnseen);
  const auto height = [&](int64_t link) { return link < 0 ? 0 : heights[link]; };

  std::vector<int32_t> depths;
  Ints path;
  for (const int64_t root : op.roots) {
    if (height(root) == kUnseen) path.push_back(root);
    while (!path.empty()) {
      const int64_t branch = path.back();
      heights[branch] = kOnPath;
      const int32_t passed = height(op.if_passed[branch]);
      const int32_t failed = height(op.if_failed[branch]);
      if (passed == kOnPath || failed == kOnPath) fail("tree {} has a cycle", depths.size());
      if (passed == kUnseen) {
        path.push_back(op.if_passed[branch]);
      } else if (failed == kUnseen) {
        path.push_back(op.if_failed[branch]);
      } else {
        heights[branch] = 1 + std::max(passed, failed);
        path.pop_back();
      }
    }
    depths.push_back(height(root));
  }
  return depths;
}

}  // namespace kiln
