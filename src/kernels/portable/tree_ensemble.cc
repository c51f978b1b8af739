#include "common/op_defs/tree_ensemble.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "kernels/interface/kernel.h"

// A walk down a tree is a chain of dependent loads whose turns no branch predictor can guess. So
// each step is arithmetic alone, and several walks advance together to hide each other's latency.

namespace kiln::portable {
namespace {

using Aggregate = TreeEnsemble::Aggregate;
using Test = TreeEnsemble::Test;

/// Walks that advance together. With more, their positions leave x86-64's registers.
constexpr int kLanes = 8;
/// Rows that pass through one tree while it is in the cache.
constexpr int64_t kRowsAtOnce = 128;

template <class T>
constexpr T kNan = std::numeric_limits<T>::quiet_NaN();

/// The largest `T` that is below `bound`, or equal to it if `inclusive`. NaN if there is none.
template <class T>
T largest_below(double bound, bool inclusive) {
  constexpr T kLowest = -std::numeric_limits<T>::infinity();
  const auto nearest = static_cast<T>(bound);
  if (nearest < bound || (inclusive && nearest == bound)) return nearest;
  return nearest == kLowest ? kNan<T> : std::nextafter(nearest, kLowest);
}

template <class T>
class Forest {
 public:
  explicit Forest(const TreeEnsemble& op)
      : aggregate_(op.aggregate), targets_(op.targets), vote_starts_(op.vote_starts) {
    const std::vector<int32_t> depths = checked_tree_depths(op);
    for (size_t i = 0; i < op.vote_targets.size(); ++i) {
      votes_.push_back({static_cast<int32_t>(op.vote_targets[i]), T(op.vote_weights[i])});
    }
    std::vector<Node> branches;
    Ints links;
    for (size_t i = 0; i < op.features.size(); ++i) branches.push_back(lay_out(op, i, links));
    for (size_t i = 0; i < op.roots.size(); ++i) {
      trees_.push_back({static_cast<uint32_t>(links.size()), depths[i]});
      links.push_back(op.roots[i]);
    }
    links_.assign(links.begin(), links.end());
    nodes_.reserve(links.size());
    for (const int64_t link : links) {
      const auto slot = static_cast<uint32_t>(nodes_.size());
      nodes_.push_back(link >= 0 ? branches[link] : Node{kNan<T>, 1, 0, slot - 1});
    }
    inline_single_votes();
  }

  void operator()(KernelCall& call) const {
    const TensorView x = call.input(0);
    T* y = call.output(0).as<T>();
    const int64_t rows = x.dim(0);
    const int64_t features = x.dim(1);
    Workspace& workspace = call.workspace();
    const int64_t block_rows = std::min(rows, kRowsAtOnce);
    const auto totals = workspace.scratch_per_worker<double>(block_rows * targets_);
    // Each row adds its votes in the order of the trees, however the rows are divided.
    const auto score_rows = [&](int64_t begin, int64_t end, int worker) {
      for (int64_t row = begin; row < end; row += block_rows) {
        const Block block{x.as<T>() + row * features, features, std::min(block_rows, end - row),
                          totals[worker]};
        score(block, y + row * targets_);
      }
    };
    constexpr int64_t kWalksPerTask = 2048;
    const int64_t grain = round_up(ceil_div(kWalksPerTask, std::ssize(trees_) + 1), kLanes);
    workspace.parallel_ranges(rows, grain, score_rows);
  }

 private:
  /// A row goes on to slot `first_child` if `factor * row[feature] <= threshold`, and otherwise to
  /// the slot after. The factor is 1 or -1, so that NaN, which fails, can go to either child.
  /// A test for membership has the factor 0. A leaf fails always, and leads to itself.
  struct Node {
    T threshold;
    T factor;
    uint32_t feature;
    uint32_t first_child;
  };
  struct Tree {
    uint32_t root;
    int32_t depth;
    /// If each leaf casts one vote, all for this target, then a leaf's `factor` is its weight.
    int32_t sole_target = -1;
  };
  struct Vote {
    int32_t target;
    T weight;
  };
  struct MemberSet {
    size_t begin = 0;
    size_t end = 0;
    bool has_nan = false;
  };
  struct Block {
    const T* x;
    int64_t features;
    int64_t rows;
    double* totals;
  };
  using Slots = std::array<uint32_t, kLanes>;

  /// Gives the branch's children the next two slots.
  Node lay_out(const TreeEnsemble& op, size_t branch, Ints& links) {
    Node node{0, 1, static_cast<uint32_t>(op.features[branch]),
              static_cast<uint32_t>(links.size())};
    int64_t first = op.if_passed[branch];
    int64_t second = op.if_failed[branch];
    const auto test = static_cast<Test>(op.tests[branch]);
    const double* values = op.values.data() + op.value_starts[branch];
    if (test == Test::kMember) {
      node.factor = 0;
      sets_.resize(op.features.size());
      sets_[branch] = add_set({values, op.values.data() + op.value_starts[branch + 1]});
      sets_[branch].has_nan = op.nan_passes[branch] != 0;
    } else if (op.nan_passes[branch]) {
      node.factor = -1;
      node.threshold = std::isnan(*values) ? std::numeric_limits<T>::infinity()
                                           : largest_below<T>(-*values, test == Test::kLess);
      std::swap(first, second);
    } else {
      node.threshold = largest_below<T>(*values, test == Test::kLessEqual);
    }
    links.insert(links.end(), {first, second});
    return node;
  }

  MemberSet add_set(std::span<const double> values) {
    const size_t begin = members_.size();
    for (const double value : values) {
      if (static_cast<T>(value) == value) members_.push_back(static_cast<T>(value));
    }
    std::sort(members_.begin() + begin, members_.end());
    return {begin, members_.size()};
  }

  /// Finds the trees with a `sole_target`, which is all of them in a boosted model.
  void inline_single_votes() {
    if (aggregate_ != Aggregate::kSum) return;
    constexpr int32_t kMixed = -1;
    constexpr int32_t kUnknown = -2;
    std::vector<int32_t> target_below(nodes_.size(), kUnknown);
    std::vector<uint32_t> pending;
    for (Tree& tree : trees_) {
      pending.push_back(tree.root);
      while (!pending.empty()) {
        const uint32_t slot = pending.back();
        const uint32_t child = nodes_[slot].first_child;
        if (links_[slot] < 0) {
          const std::span<const Vote> votes = votes_at(slot);
          target_below[slot] = votes.size() == 1 ? votes[0].target : kMixed;
          if (votes.size() == 1) nodes_[slot].factor = votes[0].weight;
        } else if (target_below[child] == kUnknown || target_below[child + 1] == kUnknown) {
          pending.push_back(target_below[child] == kUnknown ? child : child + 1);
          continue;
        } else {
          const bool agree = target_below[child] == target_below[child + 1];
          target_below[slot] = agree ? target_below[child] : kMixed;
        }
        pending.pop_back();
      }
      tree.sole_target = target_below[tree.root];
    }
  }

  std::span<const Vote> votes_at(uint32_t leaf_slot) const {
    const int64_t* start = &vote_starts_[~links_[leaf_slot]];
    return {votes_.data() + start[0], votes_.data() + start[1]};
  }

  bool is_member(T value, const MemberSet& set) const {
    if (std::isnan(value)) return set.has_nan;
    return std::binary_search(members_.begin() + set.begin, members_.begin() + set.end, value);
  }

  /// Takes each lane to its leaf. Lane `i` reads the row at `x + i * stride`.
  template <bool kHasSets>
  [[gnu::always_inline]] Slots descend(Slots slots, const T* x, int64_t stride, int depth) const {
    const Node* nodes = nodes_.data();
    for (uint32_t moved = 1; moved != 0 && depth > 0; --depth) {
      const T* row = x;
      moved = 0;
#pragma GCC unroll 8
      for (int lane = 0; lane < kLanes; ++lane, row += stride) {
        const Node& node = nodes[slots[lane]];
        const T value = row[node.feature];
        bool passes = node.factor * value <= node.threshold;
        if (kHasSets && node.factor == 0 && links_[slots[lane]] >= 0) {
          passes = is_member(value, sets_[links_[slots[lane]]]);
        }
        const uint32_t next = node.first_child + !passes;
        moved |= next ^ slots[lane];
        slots[lane] = next;
      }
    }
    return slots;
  }

  void cast_votes(const Tree& tree, uint32_t leaf_slot, double* totals) const {
    if (tree.sole_target >= 0) {
      totals[tree.sole_target] += nodes_[leaf_slot].factor;
    } else if (aggregate_ == Aggregate::kSum) {
      for (const Vote& vote : votes_at(leaf_slot)) totals[vote.target] += vote.weight;
    } else {
      for (const Vote& vote : votes_at(leaf_slot)) {
        double& total = totals[vote.target];
        total = aggregate_ == Aggregate::kMin ? std::fmin(total, vote.weight)
                                              : std::fmax(total, vote.weight);
      }
    }
  }

  /// The lanes are rows of one tree, and for the rows left over they are trees of one row.
  template <bool kHasSets>
  void walk(const Block& block) const {
    const int64_t grouped_rows = block.rows / kLanes * kLanes;
    for (size_t i = 0; grouped_rows > 0 && i < trees_.size(); ++i) {
      const Tree tree = trees_[i];
      Slots roots;
      roots.fill(tree.root);
      for (int64_t row = 0; row < grouped_rows; row += kLanes) {
        const Slots leaves =
            descend<kHasSets>(roots, block.x + row * block.features, block.features, tree.depth);
        for (int lane = 0; lane < kLanes; ++lane) {
          cast_votes(tree, leaves[lane], block.totals + (row + lane) * targets_);
        }
      }
    }
    for (int64_t row = grouped_rows; row < block.rows; ++row) {
      for (size_t first = 0; first < trees_.size(); first += kLanes) {
        const size_t count = std::min<size_t>(kLanes, trees_.size() - first);
        Slots roots;
        int32_t depth = 0;
        for (size_t lane = 0; lane < kLanes; ++lane) {
          const Tree& tree = trees_[first + std::min(lane, count - 1)];
          roots[lane] = tree.root;
          depth = std::max(depth, tree.depth);
        }
        const Slots leaves = descend<kHasSets>(roots, block.x + row * block.features, 0, depth);
        for (size_t lane = 0; lane < count; ++lane) {
          cast_votes(trees_[first + lane], leaves[lane], block.totals + row * targets_);
        }
      }
    }
  }

  void score(const Block& block, T* y) const {
    const bool sums = aggregate_ == Aggregate::kSum;
    const int64_t count = block.rows * targets_;
    std::fill_n(block.totals, count, sums ? 0 : kNan<double>);
    sets_.empty() ? walk<false>(block) : walk<true>(block);
    for (int64_t i = 0; i < count; ++i) {
      y[i] = !sums && std::isnan(block.totals[i]) ? 0 : static_cast<T>(block.totals[i]);
    }
  }

  Aggregate aggregate_;
  int64_t targets_;
  std::vector<Tree> trees_;
  /// By slot: each node, and the op's link to it. A shared node is copied into each of its slots.
  std::vector<Node> nodes_;
  std::vector<int32_t> links_;
  Ints vote_starts_;
  std::vector<Vote> votes_;
  /// By branch, if any tests for membership.
  std::vector<MemberSet> sets_;
  std::vector<T> members_;
};

class PreparedEnsemble {
 public:
  explicit PreparedEnsemble(const TreeEnsemble& op)
      : forest_(op.dtype == DType::kFloat64 ? Kernel(Forest<double>(op))
                                            : Kernel(Forest<float>(op))) {}

  void operator()(KernelCall& call) const { forest_(call); }

 private:
  Kernel forest_;
};

}  // namespace

struct TreeEnsembleKernels {
  static constexpr std::array kEntries = {prepared_kernel<TreeEnsemble, PreparedEnsemble>()};
};

KernelList tree_ensemble_kernels() { return list_of<TreeEnsembleKernels>(); }

}  // namespace kiln::portable
