#include "compiler/ops/sizes.h"

#include "common/base/convert.h"
#include "compiler/ir/type_rules.h"
#include "compiler/ops/dynamic_length.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/signed_sizes.h"

namespace kiln {

Types infer(const Sizes& op, TypeRules& /*rules*/) {
  KILN_ASSERT(product(op.shape) == std::ssize(op.values));
  return {{op.dtype, to_dims(op.shape)}};
}

Types infer(const ReadSizes& op, TypeRules& rules) {
  rules.require_integer(0);
  KILN_ASSERT(rules.input(0).size() == std::ssize(op.sizes.symbols));
  return {};
}

Types infer(const Iota& op, TypeRules& /*rules*/) { return {{DType::kInt64, {op.count}}}; }

Value sizes_vector(Graph& graph, const Dims& values) {
  return graph.add(Sizes{DType::kInt64, {std::ssize(values)}, values}, {});
}

Value size_scalar(Graph& graph, const Dim& value) {
  return graph.add(Sizes{DType::kInt64, {}, {value}}, {});
}

Value iota(Graph& graph, const Dim& count) { return graph.add(Iota{count}, {}); }

std::optional<Dims> known_sizes(Value x) {
  if (const auto sizes = x.match<Sizes>()) {
    Dims values;
    for (const Dim& value : sizes->op.values) values.push_back(x.graph().facts().resolve(value));
    return values;
  }
  const Tensor* tensor = x.constant();
  if (!tensor || tensor->size() > kMaxSymbolicElements || tensor->dtype() == DType::kUint64 ||
      (!is_integer(tensor->dtype()) && tensor->dtype() != DType::kBool)) {
    return std::nullopt;
  }
  return to_dims(to_vector<int64_t>(*tensor));
}

namespace {

/// Looks through at most `depth` concatenations and reshapes.
Dims read_sizes_within(Value x, int depth) {
  constexpr int64_t kMaxCount = 1 << 16;
  const std::optional<int64_t> count = x.type().size().constant();
  if (x.type().is_tensor() && !count) {
    throw DynamicLength(fmt::format("the length of '{}' must be known at compile time", x.name()),
                        x.shape());
  }
  if (!x.type().is_tensor() || !is_integer(x.dtype()) || *count > kMaxCount) {
    fail("'{}' gives sizes, so it must be a short integer tensor of a fixed shape, but is {}",
         x.name(), x.type().text());
  }
  Dims sizes =
      x.constant() ? to_dims(to_vector<int64_t>(*x.constant())) : known_sizes(x).value_or(Dims());
  for (Dim& size : sizes) {
    if (size.is_constant()) size = clamp(size, -kMaxSize, kMaxSize);
  }
  if (std::ssize(sizes) == *count) return sizes;

  // Keep what is known of a shape that is only partly computed at run time.
  if (const auto parts = x.match<Concat>();
      parts && x.rank() == 1 && depth > 0 &&
      std::ranges::all_of(parts->node.inputs(),
                          [](Value part) { return part.dim(0).is_constant(); })) {
    for (const Value part : parts->node.inputs()) {
      for (const Dim& size : read_sizes_within(part, depth - 1)) sizes.push_back(size);
    }
    return sizes;
  }
  if (const auto reshaped = x.match<Reshape>();
      reshaped && depth > 0 && reshaped->input(0).type().size() == *count) {
    return read_sizes_within(reshaped->input(0), depth - 1);
  }

  // Reading a tensor twice gives the same symbols, so that shapes made from it stay equal.
  Graph& graph = x.graph();
  for (const Value::Use use : x.uses()) {
    if (use.user->op().as<ReadSizes>()) return use.user->new_sizes();
  }
  for (int64_t i = 0; i < *count; ++i) {
    sizes.push_back(
        new_signed_size(graph, fmt::format("element {} of the operand '{}'", i, x.name())));
  }
  graph.add_all(ReadSizes{{sizes}}, {x});
  return sizes;
}

}  // namespace

Dims read_sizes(Value x) {
  constexpr int kMaxDepth = 32;
  return read_sizes_within(x, kMaxDepth);
}

}  // namespace kiln
