#include "compiler/passes/hoist_slices.h"

#include <algorithm>

#include "compiler/ops/linear.h"
#include "compiler/ops/normalize.h"
#include "compiler/ops/shape.h"
#include "compiler/passes/moves.h"
#include "compiler/passes/patterns.h"

namespace kiln {
namespace {

/// A contiguous part of one axis.
struct SlicedPart {
  int64_t axis;
  Dim start;
  Dim count;

  bool operator==(const SlicedPart&) const = default;
  Value of(Value x, int64_t its_axis) const { return slice(x, its_axis, start, count); }
};

std::optional<SlicedPart> part_taken_by(const Node& user) {
  const auto* op = user.op().as<Slice>();
  if (!op) return std::nullopt;
  std::optional<SlicedPart> part;
  for (int axis = 0; axis < user.output().rank(); ++axis) {
    const Dim count = user.output().dim(axis);
    if (op->starts[axis] == 0 && op->steps[axis] == 1 && count == user.input(0).dim(axis)) continue;
    if (part || op->steps[axis] != 1) return std::nullopt;
    part = SlicedPart{axis, user.graph().facts().resolve(op->starts[axis]), count};
  }
  return part;
}

/// The part that every user takes, if its bounds are known wherever the size of its axis is.
std::optional<SlicedPart> only_part_read(Value x) {
  if (x.uses().empty()) return std::nullopt;
  std::optional<SlicedPart> part = part_taken_by(*x.uses()[0].user);
  const auto takes_it = [&](Value::Use use) { return part_taken_by(*use.user) == part; };
  if (!part || !part->count.is_constant() || !std::ranges::all_of(x.uses(), takes_it) ||
      !std::ranges::includes(x.dim(part->axis).symbols(), part->start.symbols())) {
    return std::nullopt;
  }
  return part;
}

/// Applies the node's op again, with the `chosen` inputs cut to the part. Their axes align from the
/// end, as in broadcasting. Null if it is unknown whether one of them broadcasts.
Value with_parts_of(const Node& node, const SlicedPart& part, const Ints& chosen) {
  const int64_t from_end = part.axis - node.output().rank();
  Values inputs = node.inputs();
  Ints cut;
  for (const int64_t i : chosen) {
    const Value input = node.input(static_cast<int>(i));
    if (!input || input.rank() < -from_end || input.dim(from_end) == 1) continue;
    if (input.dim(from_end) != node.output().dim(from_end)) return {};
    cut.push_back(i);
  }
  if (cut.empty()) return {};
  for (const int64_t i : cut) inputs[i] = part.of(inputs[i], from_end);
  return node.graph().add(node.op(), inputs);
}

Value part_of_reshape(const Node& node, const SlicedPart& part) {
  Dims shape = node.output().shape();
  for (const AxisGroup& group :
       group_axes(node.input(0).shape(), shape).value_or(std::vector<AxisGroup>())) {
    if (group.to != Ints{part.axis} || group.from.size() != 1) continue;
    shape[part.axis] = part.count;
    return reshape(part.of(node.input(0), group.from[0]), shape);
  }
  return {};
}

/// A slice's kernel checks this, but is not called for an empty result, as a hoisted one may have.
void require_within(Value x, const SlicedPart& part) {
  Dims shape = x.shape();
  shape[part.axis] = part.count;
  const Dim beyond = max(-part.start, part.start + part.count - x.dim(part.axis));
  x.graph().set_origin(x.uses()[0].user->origin());
  x.graph().require(Relation::kAtMost, if_zero(product(shape), 0, beyond), 0,
                    "an index is out of range for its axis{}");
}

/// Computes the part of the node's result from parts of its inputs, or returns null.
Value part_of_result(const Node& node, const SlicedPart& part) {
  const Op& op = node.op();
  const int last = node.output().rank() - 1;
  if (is_elementwise(op))
    return with_parts_of(node, part, axis_range(0, std::ssize(node.inputs())));
  if (converts_per_tensor(node) ||
      ((op.as<LayerNorm>() || op.as<FakeQuantizeRows>()) && part.axis != last)) {
    return with_parts_of(node, part, {0});
  }
  if (op.as<MatMul>() && part.axis == last - 1) return with_parts_of(node, part, {0});
  if (const auto* attention = op.as<Attention>();
      attention && !attention->causal && part.axis == 2) {
    return with_parts_of(node, part, {0, 3});
  }
  if (const auto* moved = op.as<Transpose>()) {
    return transpose(part.of(node.input(0), moved->perm[part.axis]), moved->perm);
  }
  return op.as<Reshape>() ? part_of_reshape(node, part) : Value();
}

}  // namespace

void hoist_slices(Graph& graph) {
  // Backward, so that a node is seen once all its users have been cut.
  for (auto position = std::prev(graph.end()); position != graph.begin();) {
    Node& node = *--position;
    const std::optional<SlicedPart> part =
        node.output_count() == 1 ? only_part_read(node.output()) : std::nullopt;
    if (!part) continue;
    graph.insert_before(node);
    const Value result = part_of_result(node, *part);
    if (!result) continue;
    require_within(node.output(), *part);
    while (!node.output().uses().empty()) {
      Node& user = *node.output().uses().back().user;
      graph.replace_uses(user.output(), result);
      graph.erase(user);
    }
    ++position;
    graph.erase(node);
  }
  graph.insert_at_end();
}

}  // namespace kiln
