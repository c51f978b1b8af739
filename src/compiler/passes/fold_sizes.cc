#include "compiler/passes/fold_sizes.h"

#include <algorithm>

#include "common/base/convert.h"
#include "common/op_defs/elementwise.h"
#include "common/op_defs/reduce.h"
#include "common/op_defs/shape.h"
#include "compiler/ops/sizes.h"
#include "compiler/passes/evaluate.h"
#include "compiler/passes/moves.h"
#include "kernels/portable/kernels.h"
#include "kernels/portable/numeric.h"

namespace kiln {
namespace {

using MaybeDim = std::optional<Dim>;

MaybeDim element_of(UnaryFn fn, const Dim& x, DType dtype) {
  switch (fn) {
    case UnaryFn::kNeg: return -x;
    case UnaryFn::kAbs: return max(x, -x);
    case UnaryFn::kNot: return dtype == DType::kBool ? 1 - x : -1 - x;
    default: return std::nullopt;
  }
}

Dim truncated_div(const Dim& a, const Dim& b) {
  return if_negative(a, -floor_div(-a, b), floor_div(a, b));
}

MaybeDim element_of(BinaryFn fn, const Dim& a, const Dim& b, DType dtype) {
  const bool is_bool = dtype == DType::kBool;
  const bool is_positive = b.range().min > 0;
  switch (fn) {
    case BinaryFn::kAdd: return a + b;
    case BinaryFn::kSub: return a - b;
    case BinaryFn::kMul: return a * b;
    case BinaryFn::kDiv: return b.range().min >= 0 ? MaybeDim(truncated_div(a, b)) : std::nullopt;
    case BinaryFn::kMod: return is_positive ? MaybeDim(a - floor_div(a, b) * b) : std::nullopt;
    case BinaryFn::kRem: return is_positive ? MaybeDim(a - truncated_div(a, b) * b) : std::nullopt;
    case BinaryFn::kMax: return max(a, b);
    case BinaryFn::kMin: return min(a, b);
    case BinaryFn::kAnd: return is_bool ? MaybeDim(min(a, b)) : std::nullopt;
    case BinaryFn::kOr: return is_bool ? MaybeDim(max(a, b)) : std::nullopt;
    case BinaryFn::kEqual: return if_zero(a - b, 1, 0);
    case BinaryFn::kLess: return if_negative(a - b, 1, 0);
    case BinaryFn::kLessEqual: return if_negative(b - a, 0, 1);
    default: return std::nullopt;
  }
}

/// One element of an elementwise op's result.
MaybeDim element_of(const Node& node, const Dims& x) {
  const DType dtype = node.input(0).dtype();
  if (const auto* op = node.op().as<Unary>()) return element_of(op->fn, x[0], dtype);
  if (const auto* op = node.op().as<Binary>()) return element_of(op->fn, x[0], x[1], dtype);
  if (const auto* op = node.op().as<Cast>())
    return op->to == DType::kBool ? if_zero(x[0], 0, 1) : x[0];
  if (node.op().as<Select>()) return if_negative(-x[0], x[1], x[2]);
  return std::nullopt;
}

Ints fixed_shape(Value value) { return to_ints(value.shape()).value_or(Ints()); }

std::optional<Dims> fold_elementwise(const Node& node, const std::vector<Dims>& inputs) {
  const Ints shape = fixed_shape(node.output());
  Dims result;
  Extents position(shape.size(), 0);
  for (int64_t i = 0; i < product(shape); ++i, portable::advance(position, shape)) {
    Dims operands;
    for (int k = 0; k < std::ssize(inputs); ++k) {
      const Extents strides = broadcast_strides(fixed_shape(node.input(k)), shape.size());
      operands.push_back(inputs[k][portable::offset_of(position, strides)]);
    }
    const MaybeDim element = element_of(node, operands);
    if (!element) return std::nullopt;
    result.push_back(*element);
  }
  return result;
}

/// Runs the kernel on the elements' serial numbers, to learn where each goes.
std::optional<Dims> fold_movement(Node& node, const std::vector<Dims>& inputs) {
  Dims elements;
  std::vector<Tensor> numbers;
  for (int k = 0; k < std::ssize(inputs); ++k) {
    const int64_t first = std::ssize(elements);
    elements.insert(elements.end(), inputs[k].begin(), inputs[k].end());
    numbers.push_back(
        to_tensor(axis_range(first, std::ssize(elements))).reshaped(fixed_shape(node.input(k))));
  }
  std::vector<const Tensor*> operands;
  for (const Tensor& tensor : numbers) operands.push_back(&tensor);
  if (node.op().as<Gather>()) {
    operands[1] = node.input(1).constant();
    if (!operands[1]) return std::nullopt;
  }
  const auto moved =
      evaluate(portable::kernels(), node, operands, kMaxSymbolicElements, DType::kInt64);
  if (!moved) return std::nullopt;
  return pick(elements, to_vector<int64_t>(moved->at(0)));
}

std::optional<Dims> fold_reduction(const Reduce& op, const Node& node, const Dims& input) {
  if (node.output().type().size() != 1 || input.empty()) return std::nullopt;
  Dim total = input[0];
  for (const Dim& next : std::span(input).subspan(1)) {
    switch (op.fn) {
      case Reduce::Fn::kSum: total = total + next; break;
      case Reduce::Fn::kProduct: total = total * next; break;
      case Reduce::Fn::kMax: total = max(total, next); break;
      case Reduce::Fn::kMin: total = min(total, next); break;
      case Reduce::Fn::kMean: return std::nullopt;
    }
  }
  return Dims{total};
}

std::optional<Dims> folded_elements(Node& node, const std::vector<Dims>& inputs) {
  const Op& op = node.op();
  if (op.as<Reshape>()) return inputs[0];
  if (op.as<Transpose>() || op.as<Expand>() || op.as<Tile>() || op.as<Slice>() || op.as<Concat>() ||
      op.as<Pad>() || op.as<Gather>()) {
    return fold_movement(node, inputs);
  }
  if (is_elementwise(op)) return fold_elementwise(node, inputs);
  if (const auto* reduce = op.as<Reduce>()) return fold_reduction(*reduce, node, inputs[0]);
  return std::nullopt;
}

/// Whether an element keeps its value in this type. Sizes are taken to fit in int32, as exporters
/// that compute shapes in it also assume, but not once a factor as large as a hash's is applied.
bool fits(const Dim& element, DType dtype) {
  constexpr int64_t kMaxFactor = 1 << 24;
  if (dtype != DType::kInt32) return true;
  return element.offset() == static_cast<int32_t>(element.offset()) &&
         std::ranges::all_of(element.terms(), [](const Dim::Term& term) {
           return term.coefficient >= -kMaxFactor && term.coefficient <= kMaxFactor;
         });
}

}  // namespace

Values fold_sizes(Node& node) {
  const auto is_sizes = [](Value input) { return input.match<Sizes>().has_value(); };
  if (node.output_count() != 1 || std::ranges::none_of(node.inputs(), is_sizes)) return {};
  const Type type = node.output().type();
  const std::optional<Ints> shape = to_ints(type.shape);
  if (!type.is_tensor() || !shape || product(*shape) > kMaxSymbolicElements ||
      (type.dtype != DType::kInt64 && type.dtype != DType::kInt32 && type.dtype != DType::kBool)) {
    return {};
  }
  std::vector<Dims> inputs;
  for (const Value input : node.inputs()) {
    std::optional<Dims> sizes = input ? known_sizes(input) : std::nullopt;
    if (!sizes) return {};
    inputs.push_back(*std::move(sizes));
  }

  std::optional<Dims> elements;
  try {
    elements = folded_elements(node, inputs);
  } catch (const Error&) {
    // It overflows, which a kernel does by wrapping around.
    return {};
  }
  if (!elements ||
      !std::ranges::all_of(*elements, [&](const Dim& x) { return fits(x, type.dtype); })) {
    return {};
  }
  return {node.graph().add(Sizes{type.dtype, *shape, *elements}, {})};
}

}  // namespace kiln
