#include <algorithm>
#include <cmath>
#include <map>

#include "compiler/frontend/onnx/ml_attributes.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/tabular.h"

namespace kiln::frontend::onnx {
namespace {

using Aggregate = TreeEnsemble::Aggregate;
using Doubles = std::vector<double>;

/// Numbered as in TreeEnsemble, which has no `kLeaf`.
enum class Mode : uint8_t { kLeq, kLt, kGte, kGt, kEq, kNeq, kMember, kLeaf };

struct TreeBranch {
  Mode mode;
  int64_t feature;
  Doubles values;
  bool nan_is_true;
  int64_t if_true;
  int64_t if_false;
};

void add_branch(TreeBranch branch, TreeEnsemble& op) {
  const Mode mode = branch.mode;
  const bool is_ordering = mode < Mode::kEq;
  // A comparison with NaN is false, and so is not the opposite of another.
  if (mode == Mode::kNeq ||
      ((mode == Mode::kGte || mode == Mode::kGt) && !std::isnan(branch.values[0]))) {
    std::swap(branch.if_true, branch.if_false);
    branch.nan_is_true = !branch.nan_is_true;
  }
  const auto test = !is_ordering                              ? TreeEnsemble::Test::kMember
                    : mode == Mode::kLeq || mode == Mode::kGt ? TreeEnsemble::Test::kLessEqual
                                                              : TreeEnsemble::Test::kLess;
  op.tests.push_back(static_cast<int64_t>(test));
  op.features.push_back(branch.feature);
  op.nan_passes.push_back(branch.nan_is_true);
  op.if_passed.push_back(branch.if_true);
  op.if_failed.push_back(branch.if_false);
  op.values.insert(op.values.end(), branch.values.begin(), branch.values.end());
  op.value_starts.push_back(std::ssize(op.values));
}

template <class T>
std::vector<T> with_length(std::vector<T> values, size_t length, std::string_view name) {
  if (values.size() != length) {
    fail("attribute '{}' must have {} values, but has {}", name, length, values.size());
  }
  return values;
}

Ints read_ints(const NodeContext& node, std::string_view name, size_t length) {
  return with_length(node.get_ints(name), length, name);
}

Ints read_nan_routes(const NodeContext& node, size_t length) {
  constexpr std::string_view kName = "nodes_missing_value_tracks_true";
  const Ints routes = node.get_ints(kName);
  return routes.empty() ? Ints(length) : with_length(routes, length, kName);
}

Doubles to_doubles(const Tensor& tensor, std::string_view name) {
  if (!is_float(tensor.dtype()) && !is_integer(tensor.dtype())) {
    fail("attribute '{}' cannot be of type {}", name, dtype_name(tensor.dtype()));
  }
  return to_vector<double>(tensor);
}

Doubles read_tensor(const NodeContext& node, std::string_view name) {
  return to_doubles(node.find<Tensor>(name).value_or(Tensor()), name);
}

/// From a list of floats, or from its more precise twin.
Doubles read_reals(const NodeContext& node, const std::string& name) {
  const std::vector<float> floats = read_floats(node, name);
  Doubles precise = read_tensor(node, name + "_as_tensor");
  if (!floats.empty() && !precise.empty()) fail("'{0}' and '{0}_as_tensor' are both set", name);
  return floats.empty() ? precise : Doubles(floats.begin(), floats.end());
}

/// Reads the trees of the two older operators, in which leaves are nodes and nodes have ids.
class NodeTable {
 public:
  /// The attributes of the votes begin with `vote_prefix`.
  NodeTable(const NodeContext& node, const std::string& vote_prefix)
      : trees_(node.get<Ints>("nodes_treeids")),
        ids_(read_ints(node, "nodes_nodeids", trees_.size())),
        features_(read_ints(node, "nodes_featureids", trees_.size())),
        true_ids_(read_ints(node, "nodes_truenodeids", trees_.size())),
        false_ids_(read_ints(node, "nodes_falsenodeids", trees_.size())),
        nan_routes_(read_nan_routes(node, trees_.size())),
        values_(with_length(read_reals(node, "nodes_values"), trees_.size(), "nodes_values")),
        modes_(with_length(read_modes(node), trees_.size(), "nodes_modes")),
        links_(trees_.size()) {
    for (size_t i = 0; i < trees_.size(); ++i) {
      if (!positions_.emplace(std::pair(trees_[i], ids_[i]), i).second) {
        fail("tree {} has two nodes with the id {}", trees_[i], ids_[i]);
      }
    }
    read_leaves(node, vote_prefix);
    read_branches();
  }

  TreeEnsemble take() { return std::move(op_); }

 private:
  static std::vector<Mode> read_modes(const NodeContext& node) {
    constexpr std::array<std::string_view, 8> kNames = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                                        "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ",
                                                        "",           "LEAF"};
    std::vector<Mode> modes;
    for (const std::string& name : node.get<std::vector<std::string>>("nodes_modes")) {
      const auto* found = std::find(kNames.begin(), kNames.end(), name);
      if (found == kNames.end() || name.empty()) fail("'{}' is not a mode of a node", name);
      modes.push_back(static_cast<Mode>(found - kNames.begin()));
    }
    return modes;
  }

  size_t position(int64_t tree, int64_t id) const {
    const auto found = positions_.find({tree, id});
    if (found == positions_.end()) fail("tree {} has no node {}", tree, id);
    return found->second;
  }

  void read_leaves(const NodeContext& node, const std::string& prefix) {
    const Ints trees = node.get_ints(prefix + "treeids");
    const Ints ids = read_ints(node, prefix + "nodeids", trees.size());
    const Ints targets = read_ints(node, prefix + "ids", trees.size());
    const Doubles weights =
        with_length(read_reals(node, prefix + "weights"), trees.size(), prefix + "weights");
    std::vector<Ints> votes(trees_.size());
    for (size_t i = 0; i < trees.size(); ++i) votes[position(trees[i], ids[i])].push_back(i);
    // Old converters also gave votes to branches, where no row ends.
    for (size_t i = 0; i < trees_.size(); ++i) {
      if (modes_[i] != Mode::kLeaf) continue;
      links_[i] = ~(std::ssize(op_.vote_starts) - 1);
      for (const int64_t vote : votes[i]) {
        op_.vote_targets.push_back(targets[vote]);
        op_.vote_weights.push_back(weights[vote]);
      }
      op_.vote_starts.push_back(std::ssize(op_.vote_targets));
    }
  }

  /// A tree's root is its first node. Branches are numbered level by level, as they are reached.
  void read_branches() {
    std::map<int64_t, size_t> roots;
    for (size_t i = 0; i < trees_.size(); ++i) {
      if (!roots.emplace(trees_[i], i).second) continue;
      op_.roots.push_back(link_to(i));
      while (op_.features.size() < reached_.size()) {
        add_branch(branch_at(reached_[op_.features.size()]), op_);
      }
    }
  }

  int64_t link_to(size_t node) {
    if (!links_[node]) {
      links_[node] = std::ssize(reached_);
      reached_.push_back(node);
    }
    return *links_[node];
  }

  /// Converters write a test for one of several categories as a chain of tests for equality, which
  /// becomes one branch.
  TreeBranch branch_at(size_t node) {
    constexpr size_t kLongestChain = 256;
    TreeBranch branch{modes_[node], features_[node], {values_[node]}, nan_routes_[node] != 0};
    size_t next = position(trees_[node], false_ids_[node]);
    while (modes_[node] == Mode::kEq && modes_[next] == Mode::kEq &&
           features_[next] == features_[node] && true_ids_[next] == true_ids_[node] &&
           branch.values.size() < kLongestChain) {
      branch.values.push_back(values_[next]);
      branch.nan_is_true |= nan_routes_[next] != 0;
      next = position(trees_[node], false_ids_[next]);
    }
    branch.if_true = link_to(position(trees_[node], true_ids_[node]));
    branch.if_false = link_to(next);
    return branch;
  }

  Ints trees_;
  Ints ids_;
  Ints features_;
  Ints true_ids_;
  Ints false_ids_;
  Ints nan_routes_;
  Doubles values_;
  std::vector<Mode> modes_;
  std::map<std::pair<int64_t, int64_t>, size_t> positions_;
  std::vector<std::optional<int64_t>> links_;
  std::vector<size_t> reached_;
  TreeEnsemble op_;
};

struct Aggregation {
  Aggregate aggregate = Aggregate::kSum;
  bool average = false;
};

/// Numbered as in TreeEnsemble.
constexpr std::array<Aggregation, 4> kAggregations = {
    {{Aggregate::kSum, true}, {Aggregate::kSum}, {Aggregate::kMin}, {Aggregate::kMax}}};

/// The scores, in float64 if the input is, and otherwise in float32.
Value score(const NodeContext& node, TreeEnsemble op, Aggregation aggregation,
            const Doubles& base_values) {
  const Value x = as_rows(node.input(0));
  const DType dtype = x.dtype() == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
  const auto tree_count = static_cast<double>(op.roots.size());
  if (base_values.size() > 1 && base_values.size() != op.targets) {
    fail("there are {} base values for {} targets", base_values.size(), op.targets);
  }
  op.dtype = dtype;
  op.aggregate = aggregation.aggregate;
  Value scores = node.graph().add(std::move(op), {cast(x, dtype)});
  if (aggregation.average) scores = scores / tree_count;
  if (base_values.empty()) return scores;
  return scores + node.graph().add_constant(to_tensor(base_values, dtype));
}

Values tree_ensemble_regressor(const NodeContext& node) {
  TreeEnsemble op = NodeTable(node, "target_").take();
  op.targets = node.get_int("n_targets", 1);
  const int function = node.get_choice<int>("aggregate_function", "SUM",
                                            {{"AVERAGE", 0}, {"SUM", 1}, {"MIN", 2}, {"MAX", 3}});
  const Value scores =
      score(node, std::move(op), kAggregations[function], read_reals(node, "base_values"));
  return {cast(apply(read_post_transform(node), scores), DType::kFloat32)};
}

Values tree_ensemble_classifier(const NodeContext& node) {
  const Tensor labels = read_list(node, {"classlabels_int64s", "classlabels_strings"});
  const PostTransform transform = read_post_transform(node);
  Doubles base_values = read_reals(node, "base_values");
  TreeEnsemble op = NodeTable(node, "class_").take();
  const auto is_zero = [](double value) { return value == 0; };

  // With two classes, converters file the score of the second under the first. A random forest's
  // is a probability, and a boosted model's is a margin.
  if (labels.size() == 2 && std::ranges::all_of(op.vote_targets, is_zero)) {
    if (base_values.size() == 2) base_values.pop_back();
    const bool is_probability =
        (transform == PostTransform::kNone || transform == PostTransform::kProbit) &&
        std::ranges::all_of(base_values, is_zero) &&
        std::ranges::all_of(op.vote_weights, [](double weight) { return weight >= 0; });
    const Value column = cast(score(node, std::move(op), {}, base_values), DType::kFloat32);
    return binary_outputs(labels, column, is_probability, transform);
  }
  op.targets = labels.size();
  // A lone base value is the first class's.
  if (base_values.size() == 1) base_values.resize(labels.size());
  const Value scores = score(node, std::move(op), {}, base_values);
  return {top_label(labels, scores), cast(apply(transform, scores), DType::kFloat32)};
}

int64_t read_code(const NodeContext& node, std::string_view name, int64_t fallback, int64_t last) {
  const int64_t code = node.get_int(name, fallback);
  if (code < 0 || code > last) fail("attribute '{}' cannot be {}", name, code);
  return code;
}

/// `side` is "true" or "false".
Ints read_links(const NodeContext& node, const std::string& side, size_t count) {
  Ints links = read_ints(node, "nodes_" + side + "nodeids", count);
  const Ints is_leaf = read_ints(node, "nodes_" + side + "leafs", count);
  for (size_t i = 0; i < count; ++i) {
    if (links[i] < 0) fail("node {} is out of range", links[i]);
    if (is_leaf[i]) links[i] = ~links[i];
  }
  return links;
}

void read_branches(const NodeContext& node, TreeEnsemble& op) {
  const Ints features = node.get<Ints>("nodes_featureids");
  const size_t count = features.size();
  const Doubles modes = with_length(read_tensor(node, "nodes_modes"), count, "nodes_modes");
  const Doubles splits = with_length(read_tensor(node, "nodes_splits"), count, "nodes_splits");
  const Ints nan_routes = read_nan_routes(node, count);
  const Ints if_true = read_links(node, "true", count);
  const Ints if_false = read_links(node, "false", count);
  const Doubles members = read_tensor(node, "membership_values");
  auto next_set = members.begin();
  for (size_t i = 0; i < count; ++i) {
    if (!(modes[i] >= 0 && modes[i] <= static_cast<int>(Mode::kMember))) {
      fail("{} is not a mode of a node", modes[i]);
    }
    const auto mode = static_cast<Mode>(modes[i]);
    Doubles values = {splits[i]};
    if (mode == Mode::kMember) {
      if (next_set == members.end()) fail("membership_values has no set for node {}", i);
      const auto end = std::find_if(next_set, members.end(), [](double v) { return v != v; });
      values.assign(next_set, end);
      next_set = end == members.end() ? end : end + 1;
    }
    add_branch({mode, features[i], values, nan_routes[i] != 0, if_true[i], if_false[i]}, op);
  }
}

Values tree_ensemble(const NodeContext& node) {
  TreeEnsemble op;
  op.targets = node.get_int("n_targets", 1);
  op.roots = node.get<Ints>("tree_roots");
  for (const int64_t root : op.roots) {
    if (root < 0) fail("node {} is out of range", root);
  }
  read_branches(node, op);
  op.vote_targets = node.get<Ints>("leaf_targetids");
  op.vote_weights =
      with_length(read_tensor(node, "leaf_weights"), op.vote_targets.size(), "leaf_weights");
  op.vote_starts = axis_range(0, std::ssize(op.vote_targets) + 1);

  const Aggregation aggregation = kAggregations[read_code(node, "aggregate_function", 1, 3)];
  const auto transform = static_cast<PostTransform>(read_code(node, "post_transform", 0, 4));
  const Value scores = apply(transform, score(node, std::move(op), aggregation, {}));
  return {cast(scores, node.input(0).dtype())};
}

}  // namespace

Operators ml_tree_operators() {
  return {
      {"TreeEnsemble", 5, tree_ensemble, kMlDomain},
      {"TreeEnsembleClassifier", 1, tree_ensemble_classifier, kMlDomain},
      {"TreeEnsembleRegressor", 1, tree_ensemble_regressor, kMlDomain},
  };
}

}  // namespace kiln::frontend::onnx
