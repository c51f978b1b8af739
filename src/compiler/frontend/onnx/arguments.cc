#include "compiler/frontend/onnx/arguments.h"

#include "compiler/ops/elementwise.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/sizes.h"

namespace kiln::frontend::onnx {
namespace {

/// Some operators take their sizes as floats.
Value as_integers(Value x) { return is_float(x.dtype()) ? cast(x, DType::kInt64) : x; }

Dims read_counted(Value x, std::optional<int64_t> count) {
  if (count && !x.type().size().is_constant()) x = reshape(x, {*count});
  return read_sizes(as_integers(x));
}

}  // namespace

std::optional<Ints> find_ints(const NodeContext& node, const MovedArgument& argument) {
  if (node.opset() < argument.input_since) return node.find<Ints>(argument.attribute);
  const Value input = node.optional_input(argument.input);
  if (!input) return std::nullopt;
  return input.type().size() == 0 ? Ints() : node.constant_ints(argument.input);
}

std::optional<Dims> find_sizes(const NodeContext& node, const MovedArgument& argument,
                               std::optional<int64_t> count) {
  if (node.opset() >= argument.input_since) {
    const Value input = node.optional_input(argument.input);
    return input ? std::optional(read_counted(input, count)) : std::nullopt;
  }
  const auto values = node.find<Ints>(argument.attribute);
  if (!values) return std::nullopt;
  Dims sizes;
  for (const int64_t value : *values) sizes.push_back(clamp(value, -kMaxSize, kMaxSize));
  return sizes;
}

Dims get_sizes(const NodeContext& node, const MovedArgument& argument,
               std::optional<int64_t> count) {
  std::optional<Dims> sizes = find_sizes(node, argument, count);
  if (!sizes) fail("'{}' is missing", argument.attribute);
  return *std::move(sizes);
}

Value single(Value input) { return input ? reshape(input, {}) : Value(); }

Dim read_size(Value x) {
  const Dims sizes = read_counted(x, 1);
  if (sizes.size() != 1) fail("expected a single number, but found {}", x.type().text());
  return sizes[0];
}

Ints distinct_axes(Ints axes, int rank) {
  std::vector<bool> seen(rank);
  for (int64_t& axis : axes) {
    axis = normalize_axis(axis, rank);
    if (seen[axis]) fail("axis {} is named twice", axis);
    seen[axis] = true;
  }
  return axes;
}

int64_t positive_attribute(const NodeContext& node, std::string_view name,
                           std::optional<int64_t> fallback) {
  const int64_t value = fallback ? node.get_int(name, *fallback) : node.get<int64_t>(name);
  if (value < 1 || value > kMaxSize) {
    fail("attribute '{}' must be from 1 to 2^48, but is {}", name, value);
  }
  return value;
}

}  // namespace kiln::frontend::onnx
