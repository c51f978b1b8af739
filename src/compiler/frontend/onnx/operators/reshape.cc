#include <algorithm>

#include "compiler/frontend/onnx/arguments.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/sizes.h"

// Reshape's target holds sizes and two codes: 0 copies the input's size, and -1 takes what is left.
//
// A size that the model computes from other sizes can turn out to be a code. Writing that into its
// formula would hide which sizes are equal, and no attention would be fused after it. So it is
// written in only where the model may well rely on it. Elsewhere the size is taken literally, and
// each run checks that the code would not have given another shape.

namespace kiln::frontend::onnx {
namespace {

/// The new shape, reading the sizes for which `is_code` holds as codes.
Dims decoded(const Dims& input, Dims shape, bool zero_copies, const std::vector<bool>& is_code) {
  Dims signs(shape.size(), 0);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!is_code[axis]) continue;
    Dim& size = shape[axis];
    signs[axis] = size;
    if (zero_copies && axis < input.size()) size = if_zero(size, input[axis], size);
    size = if_negative(signs[axis], 1, size);
  }
  const Dim inferred = floor_div(product(input), product(shape));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    shape[axis] = if_negative(signs[axis], inferred, shape[axis]);
  }
  return shape;
}

/// Whether some symbol, at 0, makes the size at `axis` a code that copies another size, and the
/// numbers of elements then agree whatever the other symbols are.
bool copies_for_empty_axis(const Dims& input, const Dims& shape, size_t axis) {
  if (axis >= input.size() || shape[axis] == input[axis]) return false;
  return std::ranges::any_of(shape[axis].symbols(), [&](int symbol) {
    const auto at_zero = [&](const Dim& size) {
      return size.substitute(
          [&](int id) { return id == symbol ? std::optional(Dim(0)) : std::nullopt; });
    };
    if (at_zero(shape[axis]) != 0 || at_zero(input[axis]) == 0) return false;
    Dim count = 1;
    for (size_t i = 0; i < shape.size(); ++i) {
      const Dim size = at_zero(shape[i]);
      if (size == -1) return false;
      count = count * (size == 0 && i < input.size() ? at_zero(input[i]) : size);
    }
    return count == at_zero(product(input));
  });
}

/// Whether a size that was computed from others may choose -1, as a Where can.
bool may_choose_inference(const Dim& size) { return size.offset() == 0 && size.range().min == -1; }

/// Has each run check that `exact`, if it is a valid shape at all, is `literal`.
void assume_literal(Value x, const Dims& literal, const Dims& exact) {
  Dim differences = 0;
  for (size_t axis = 0; axis < exact.size(); ++axis) {
    differences = differences + if_zero(exact[axis] - literal[axis], 0, 1);
  }
  x.graph().assume(Relation::kEqual, if_zero(product(exact) - x.type().size(), differences, 0), 0,
                   "a size that the model computes is 0 or -1, which Reshape takes for a code{}");
}

Values import_reshape(const NodeContext& node) {
  Graph& graph = node.graph();
  const Value x = node.input(0);
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): requirements may rewrite its type.
  const Dims input = x.shape();
  const Dims target = get_sizes(node, {"shape", 1, 5});
  const bool zero_copies = !node.get_flag("allowzero");
  const bool is_computed = node.opset() < 5 || known_sizes(node.input(1));

  std::vector<bool> is_code;
  Dim inferred_count = 0;
  for (size_t axis = 0; axis < target.size(); ++axis) {
    const Dim& size = target[axis];
    is_code.push_back(size.is_constant() || x.type().size().is_constant() ||
                      (is_computed ? may_choose_inference(size) : size.range().min < 0) ||
                      (zero_copies && copies_for_empty_axis(input, target, axis)));
    if (!is_code.back()) continue;
    graph.require(Relation::kAtMost, -1, size, "a new size must be -1 or more, but is {b}");
    if (zero_copies && size == 0 && axis >= input.size()) {
      fail("size {} is 0, which copies the input's, but the input is {}", axis, x.type().text());
    }
    inferred_count = inferred_count + if_negative(size, 1, 0);
  }
  graph.require(Relation::kAtMost, inferred_count, 1,
                "the new shape has too many sizes of -1: it has {a}");

  const Dims shape = decoded(input, target, zero_copies, is_code);
  assume_literal(x, shape, decoded(input, target, zero_copies, std::vector(target.size(), true)));
  return {reshape(x, shape)};
}

/// The axes of size 1. For each one whose size only a run can tell, the graph branches.
Ints axes_of_size_one(const NodeContext& node, Value x) {
  Ints axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim size = x.dim(axis);
    if (provably_different(size, 1)) continue;
    if (node.decide(if_zero(size - 1, 1, 0), size.range().max == 1,
                    fmt::format("axis {} of its input is 1", axis))) {
      axes.push_back(axis);
    }
  }
  return axes;
}

Values import_squeeze(const NodeContext& node) {
  const Value x = node.input(0);
  const Ints axes = find_ints(node, {"axes", 1, 13}).value_or(Ints());
  return {squeeze(x, axes.empty() ? axes_of_size_one(node, x) : axes)};
}

Values import_unsqueeze(const NodeContext& node) {
  const auto axes = find_ints(node, {"axes", 1, 13});
  if (!axes) fail("'axes' is missing");
  return {unsqueeze(node.input(0), *axes)};
}

Values import_flatten(const NodeContext& node) {
  const Value x = node.input(0);
  int64_t axis = node.get_int("axis", 1);
  if (axis != x.rank()) axis = normalize_axis(axis, x.rank());
  const std::span<const Dim> shape = x.shape();
  return {reshape(x, {product(shape.first(axis)), product(shape.subspan(axis))})};
}

}  // namespace

Operators reshape_operators() {
  return {
      {"Flatten", 1, import_flatten},
      {"Reshape", 1, import_reshape},
      {"Squeeze", 1, import_squeeze},
      {"Unsqueeze", 1, import_unsqueeze},
  };
}

}  // namespace kiln::frontend::onnx
