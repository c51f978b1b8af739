#include "compiler/passes/mixed_axes.h"

#include <algorithm>

#include "common/op_defs/control_flow.h"
#include "common/op_defs/distance.h"
#include "common/op_defs/fourier.h"
#include "common/op_defs/index.h"
#include "common/op_defs/integer_linear.h"
#include "common/op_defs/linear.h"
#include "common/op_defs/math.h"
#include "common/op_defs/normalize.h"
#include "common/op_defs/quantize.h"
#include "common/op_defs/recurrent.h"
#include "common/op_defs/reduce.h"
#include "common/op_defs/resize.h"
#include "common/op_defs/shape.h"
#include "compiler/ir/structure.h"
#include "compiler/passes/moves.h"

namespace kiln {
namespace {

/// Each candidate costs a walk over the graph. A batch axis is among the first few.
constexpr size_t kMaxCandidates = 16;

/// How a value depends on the entries of the axis that is followed, which are called rows.
struct RowLayout {
  static constexpr int kUnknown = -1;

  /// The axis that holds them, perhaps merged with others.
  int axis = kUnknown;
  /// The steps along it from one row to the next.
  Dim step = 1;
  /// Set once an element depends on several rows.
  const Node* mixer = nullptr;
};

/// What becomes of an input's axis.
struct Fate {
  enum Kind : uint8_t { kMoved, kCombined, kLost } kind;
  int axis = RowLayout::kUnknown;
};

constexpr Fate kCombined = {Fate::kCombined};
constexpr Fate kLost = {Fate::kLost};

Fate moved_to(int64_t axis) { return {Fate::kMoved, static_cast<int>(axis)}; }

/// For an op that works along some axes, and keeps the others in place.
Fate unless(bool is_worked_on, int axis) { return is_worked_on ? kCombined : moved_to(axis); }

Fate fate_in_matmul(const Node& node, int input, int axis) {
  const int from_end = axis - node.input(input).rank();
  if (input > 1) return kLost;
  return from_end == (input == 0 ? -1 : -2) ? kCombined : moved_to(node.output().rank() + from_end);
}

Fate fate_in_gather(const Node& node, int64_t along, int input, int axis) {
  const Value indices = node.input(1);
  if (input == 1) return moved_to(along + axis);
  // Computed indices may well pick each row for itself.
  if (axis == along) return indices.constant() ? kCombined : kLost;
  return moved_to(axis < along ? axis : axis + indices.rank() - 1);
}

/// `fills_axis` says that the axis holds nothing but the rows.
Fate fate_of(const Node& node, int input, int axis, bool fills_axis) {
  const Op& op = node.op();
  const int rank = node.input(input).rank();
  const bool is_last = axis == rank - 1;
  if (is_elementwise(op) || op.as<Expand>()) return moved_to(axis + node.output().rank() - rank);
  if (op.as<MatMul>() || op.as<MatMulInteger>()) return fate_in_matmul(node, input, axis);
  if (op.as<Attention>()) {
    const bool is_key = input == 3 ? is_last : input > 0 && axis == 2;
    return is_key ? kCombined : axis == 0 || (axis == 2 && input == 0) ? moved_to(axis) : kLost;
  }
  if (op.as<Distance>()) return is_last ? kCombined : moved_to(input);
  if (const auto* x = op.as<Gather>()) {
    return fills_axis || input == 1 || axis != x->axis ? fate_in_gather(node, x->axis, input, axis)
                                                       : kLost;
  }
  if (const auto* x = op.as<Concat>()) return axis == x->axis ? kLost : moved_to(axis);
  if (input > 0) return kLost;

  if (const auto* x = op.as<Transpose>()) return moved_to(inverse_permutation(x->perm)[axis]);
  if (const auto* x = op.as<Reduce>()) return unless(std::ranges::count(x->axes, axis) > 0, axis);
  if (const auto* x = op.as<Softmax>()) return unless(axis == x->axis, axis);
  if (const auto* x = op.as<Cumulative>())
    return fills_axis || axis != x->axis ? unless(axis == x->axis, axis) : kLost;
  if (const auto* x = op.as<ArgExtreme>()) return unless(axis == x->axis, axis);
  if (const auto* x = op.as<TopK>()) return unless(axis == x->axis, axis);
  if (const auto* x = op.as<Resample>()) return unless(axis == x->axis, axis);
  if (op.as<LayerNorm>() || op.as<FakeQuantizeRows>()) return unless(is_last, axis);
  if (op.as<InstanceNorm>()) return unless(axis > 1, axis);
  if (op.as<Dft>()) return unless(axis >= rank - 2, axis);
  if (op.as<Quantize>() || op.as<Dequantize>()) return moved_to(axis);
  if (const Conv* conv = op.as<ConvInteger>() ? op.as<ConvInteger>() : op.as<Conv>()) {
    if (axis == 1) return conv->groups == 1 ? kCombined : kLost;
    return unless(axis > 1 && conv->window.size[axis - 2] > 1, axis);
  }
  if (const auto* x = op.as<Pool>()) return unless(axis > 1 && x->window.size[axis - 2] > 1, axis);
  if (op.as<Lstm>() || op.as<Gru>() || op.as<Rnn>()) return unless(axis != 1, axis);
  if (op.as<Slice>() || op.as<Pad>() || op.as<Tile>()) {
    const auto* cut = op.as<Slice>();
    const bool is_whole = node.output().dim(axis) == node.input(0).dim(axis);
    if (is_whole && (!cut || cut->steps[axis] == 1)) return moved_to(axis);
    // Every row that then reads the one that was cut out reads another's.
    if (cut && fills_axis && (is_whole || node.output().dim(axis) == 1)) return kCombined;
  }
  return kLost;
}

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
        set(node.output(i), i == 0 ? *rows : RowLayout{.mixer = rows->mixer});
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
      if (given->mixer) return RowLayout{.mixer = given->mixer};
      RowLayout rows = through(node, i, *given);
      if (rows.mixer) return rows;
      if (!result || result->axis == RowLayout::kUnknown) {
        result = rows;
      } else if (rows.axis != RowLayout::kUnknown && rows.axis != result->axis) {
        return RowLayout{.mixer = &node};  // Each row meets every other.
      }
    }
    if (result && !node.regions().empty()) result->mixer = walk_regions(node);
    return result;
  }

  RowLayout through(const Node& node, int input, const RowLayout& rows) const {
    const Value x = node.input(input);
    if (rows.axis == RowLayout::kUnknown) {
      const bool combines_all = node.op().as<Reduce>() && node.output().type().size() == 1;
      return {.mixer = combines_all ? &node : nullptr};
    }
    const Dim count = node.graph().facts().resolve(count_);
    if (node.op().as<Reshape>()) return reshaped(rows, count, x.shape(), node.output().shape());
    const Fate fate = fate_of(node, input, rows.axis, x.dim(rows.axis) == count);
    return {fate.axis, rows.step, fate.kind == Fate::kCombined ? &node : nullptr};
  }

  static RowLayout reshaped(const RowLayout& rows, const Dim& count, std::span<const Dim> from,
                            std::span<const Dim> to) {
    const auto divides = [](const Dim& a, const Dim& b) { return floor_div(b, a) * a == b; };
    const Dim stride = rows.step * product(from.subspan(rows.axis + 1));
    for (int axis = 0; axis < std::ssize(to); ++axis) {
      const Dim inner = product(to.subspan(axis + 1));
      if (divides(inner, stride) && divides(stride * count, inner * to[axis])) {
        return {axis, floor_div(stride, inner)};
      }
    }
    return {};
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
    for (const auto& [input, axis] : axes) tracker.set(input, {axis});
    const Node* mixer = tracker.walk(graph);
    if (!mixer) continue;
    for (const auto& [input, axis] : axes) mixed[{input.name(), axis}] = mixer->origin().text();
  }
  return mixed;
}

}  // namespace kiln
