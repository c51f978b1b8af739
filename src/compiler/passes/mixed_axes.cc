#include "compiler/passes/mixed_axes.h"

#include <algorithm>

#include "common/op_defs/control_flow.h"
#include "common/op_defs/reduce.h"
#include "common/op_defs/shape.h"
#include "compiler/ir/structure.h"
#include "compiler/passes/axis_fate.h"

namespace kiln {
namespace {

/// Each candidate costs a walk over the graph. A batch axis is among the first few.
constexpr size_t kMaxCandidates = 16;

/// How a value depends on the entries of the axis that is followed, which are called rows.
struct RowLayout : AxisPlace {
  /// Set once an element depends on several rows.
  const Node* mixer = nullptr;
};

/// Follows the rows of some inputs through a graph.
class RowTracker {
 public:
  explicit RowTracker(Dim count) : count_(std::move(count)) {}

  void set(Value value, const RowLayout& rows) { rows_[{&value.node(), value.index()}] = rows; }

  const RowLayout* find(Value value) const {
    const auto found = value ? rows_.find({&value.node(), value.index()}) : rows_.end();
    return found == rows_.end() ? nullptr : &found->second;
  }

  /// Returns a node that mixes rows on the way to the graph's outputs, if there is one.
  const Node* walk(const Graph& graph) {
    for (const Node& node : graph) {
      const std::optional<RowLayout> rows = node.output_count() > 0 ? visit(node) : std::nullopt;
      for (int i = 0; rows && i < node.output_count(); ++i) {
        // The other results of a node need not be laid out as its first is.
        set(node.output(i), i == 0 ? *rows : RowLayout{{}, rows->mixer});
      }
    }
    for (const Value output : graph.outputs()) {
      if (const RowLayout* rows = find(output); rows && rows->mixer) return rows->mixer;
    }
    return nullptr;
  }

 private:
  std::optional<RowLayout> visit(const Node& node) {
    std::optional<RowLayout> result;
    for (int i = 0; i < std::ssize(node.inputs()); ++i) {
      const RowLayout* given = find(node.input(i));
      if (!given) continue;
      if (given->mixer) return RowLayout{{}, given->mixer};
      RowLayout rows = through(node, i, *given);
      if (rows.mixer) return rows;
      if (!result || result->axis == RowLayout::kUnknown) {
        result = rows;
      } else if (rows.axis != RowLayout::kUnknown && rows.axis != result->axis) {
        return RowLayout{{}, &node};  // Each row meets every other.
      }
    }
    if (result && !node.regions().empty()) result->mixer = walk_regions(node);
    return result;
  }

  RowLayout through(const Node& node, int input, const RowLayout& rows) const {
    const Value x = node.input(input);
    if (rows.axis == RowLayout::kUnknown) {
      const bool combines_all = node.op().as<Reduce>() && node.output().type().size() == 1;
      return {{}, combines_all ? &node : nullptr};
    }
    const Dim count = node.graph().facts().resolve(count_);
    if (node.op().as<Reshape>()) return {reshaped(rows, count, x.shape(), node.output().shape())};
    const Fate fate = fate_of(node, input, rows.axis, x.dim(rows.axis) == count);
    return {{fate.axis, rows.step}, fate.kind == Fate::kCombined ? &node : nullptr};
  }

  const Node* walk_regions(const Node& node) {
    // A loop's limit stands for its body's counter, and its condition has no counterpart there.
    int operand = 1;
    for (const auto& region : node.regions()) {
      const bool is_loop = node.op().as<Loop>() != nullptr;
      for (const Value parameter : region->inputs()) {
        const RowLayout* rows = find(node.input(operand));
        if (rows && !(is_loop && operand == 1)) set(parameter, *rows);
        ++operand;
      }
      // In a region that runs only for one row, there is nothing to mix.
      if (region->facts().resolve(count_) == 1) continue;
      if (const Node* mixer = walk(*region)) return mixer;
    }
    return nullptr;
  }

  Dim count_;
  std::map<std::pair<const Node*, int>, RowLayout> rows_;
};

using InputAxis = std::pair<Value, int>;

/// The sets of axes that a runner could take for the batch: those of one name or, where they have
/// no name, of one position and size. Leading axes come first.
std::vector<std::vector<InputAxis>> candidate_axes(const Graph& graph, const ByInputAxis& fixed) {
  std::vector<std::vector<InputAxis>> candidates;
  std::map<std::string, size_t> by_name;
  for (int axis = 0; axis < kMaxRank; ++axis) {
    for (const Value input : graph.inputs()) {
      if (input.is_invariant() || !input.type().is_tensor() || axis >= input.rank()) continue;
      if (provably_at_most(input.dim(axis), 1)) continue;
      const Dim& declared = input.match<Input>()->op.type.dim(axis);
      const auto named = fixed.find({input.name(), axis});
      const std::string name = named != fixed.end() ? named->second
                               : declared.is_constant()
                                   ? fmt::format(":{}={}", axis, declared.text())
                                   : declared.text();
      const size_t index = by_name.emplace(name, by_name.size()).first->second;
      if (index >= kMaxCandidates) continue;
      candidates.resize(std::max(candidates.size(), index + 1));
      candidates[index].emplace_back(input, axis);
    }
  }
  return candidates;
}

}  // namespace

ByInputAxis find_mixed_axes(const Graph& graph, const ByInputAxis& fixed_names) {
  ByInputAxis mixed;
  for (const std::vector<InputAxis>& axes : candidate_axes(graph, fixed_names)) {
    RowTracker tracker(axes[0].first.dim(axes[0].second));
    for (const auto& [input, axis] : axes) tracker.set(input, {{axis}});
    const Node* mixer = tracker.walk(graph);
    if (!mixer) continue;
    for (const auto& [input, axis] : axes) mixed[{input.name(), axis}] = mixer->origin().text();
  }
  return mixed;
}

}  // namespace kiln
