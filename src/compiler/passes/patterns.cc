#include "compiler/passes/patterns.h"

#include <algorithm>
#include <cmath>

#include "compiler/ops/constants.h"
#include "compiler/ops/shape.h"

namespace kiln {
namespace {

Ints axes_above_one(const Dims& shape) {
  Ints axes = axis_range(0, std::ssize(shape));
  std::erase_if(axes, [&](int64_t axis) { return shape[axis] == 1; });
  return axes;
}

}  // namespace

std::optional<Operands> match_binary(Value x, BinaryFn fn) {
  const auto binary = x.match<Binary>();
  if (!binary || binary->op.fn != fn) return std::nullopt;
  return Operands{binary->input(0), binary->input(1)};
}

Value match_unary(Value x, UnaryFn fn) {
  const auto unary = x.match<Unary>();
  return unary && unary->op.fn == fn ? unary->input(0) : Value();
}

std::optional<WithScalar> match_with_scalar(Value value, BinaryFn fn) {
  const auto operands = match_binary(value, fn);
  if (!operands || operands->b.rank() > operands->a.rank()) return std::nullopt;
  const std::optional<double> scalar = scalar_value(operands->b);
  return scalar ? std::optional(WithScalar{operands->a, *scalar}) : std::nullopt;
}

WithScalar without_scaling(Value value) {
  // Every node of a chain is matched, so following one to its end would take quadratic time.
  constexpr int kMaxFactors = 8;
  double factor = 1;
  for (int i = 0; i < kMaxFactors; ++i) {
    if (const auto product = match_with_scalar(value, BinaryFn::kMul)) {
      value = product->x, factor *= product->scalar;
    } else if (const auto quotient = match_with_scalar(value, BinaryFn::kDiv)) {
      value = quotient->x, factor /= quotient->scalar;
    } else {
      break;
    }
  }
  return {value, factor};
}

bool is_close(double value, double expected) {
  return std::abs(value - expected) <= 1e-6 * std::abs(expected);
}

bool is_used_once(Value x) { return x.uses().size() == 1; }

double largest_magnitude(Value constant) {
  float largest = 0;
  for (const float value : constant.constant()->elements<float>()) {
    largest = std::max(largest, std::abs(value));
  }
  return largest;
}

bool adds_rounding_offset(Value sum) {
  // A smaller one moves a result by less than 1e-6.
  constexpr double kLeastOffset = 16;
  const auto offset_in = [](const Node& node) -> double {
    const auto* op = node.op().as<Binary>();
    if (!op || (op->fn != BinaryFn::kAdd && op->fn != BinaryFn::kSub)) return 0;
    const Value constant = node.input(node.input(1).constant() ? 1 : 0);
    return constant.constant() && constant.dtype() == DType::kFloat32 ? largest_magnitude(constant)
                                                                      : 0;
  };
  const double offset = offset_in(sum.node());
  return offset >= kLeastOffset && std::ranges::any_of(sum.uses(), [&](Value::Use use) {
           return offset_in(*use.user) >= offset / 2;
         });
}

bool is_vector_along(Value constant, const Dims& shape, int64_t axis) {
  const int64_t missing = std::ssize(shape) - constant.rank();
  if (!constant.is_invariant() || missing < 0) return false;
  return std::ranges::all_of(axes_above_one(constant.shape()), [&](int64_t own) {
    return own + missing == axis && constant.dim(own) == shape[axis];
  });
}

Value as_vector(Value constant, const Dim& length) {
  return expand(reshape(constant, {constant.type().size()}), {length});
}

std::optional<std::vector<AxisGroup>> group_axes(const Dims& from, const Dims& to) {
  const Ints sources = axes_above_one(from);
  const Ints targets = axes_above_one(to);
  std::vector<AxisGroup> groups;
  auto source = sources.begin();
  auto target = targets.begin();
  // Of the runs that start here and hold equally many elements, the shortest.
  const auto take_group = [&] {
    for (auto source_end = source + 1; source_end <= sources.end(); ++source_end) {
      for (auto target_end = target + 1; target_end <= targets.end(); ++target_end) {
        AxisGroup group{{source, source_end}, {target, target_end}};
        if (product(pick(from, group.from)) != product(pick(to, group.to))) continue;
        groups.push_back(std::move(group));
        source = source_end, target = target_end;
        return true;
      }
    }
    return false;
  };
  while (source != sources.end() && target != targets.end() && take_group()) {
  }
  if (source != sources.end() || target != targets.end()) return std::nullopt;
  return groups;
}

bool keeps_order(const Dims& shape, const Ints& perm) {
  Ints moved = perm;
  std::erase_if(moved, [&](int64_t axis) { return shape[axis] == 1; });
  return std::ranges::is_sorted(moved);
}

Value simplest_transpose(Value x, Ints perm) {
  if (const auto inner = x.match<Transpose>()) {
    perm = pick(inner->op.perm, perm);
    x = inner->input(0);
  }
  return keeps_order(x.shape(), perm) ? reshape(x, pick(x.shape(), perm)) : transpose(x, perm);
}

std::optional<Value> merge_reshapes(Match<Reshape> outer) {
  const auto inner = outer.input(0).match<Reshape>();
  if (!inner) return std::nullopt;
  return reshape(inner->input(0), outer.output().shape());
}

bool usually_grows(Match<Resample> resize) {
  static constexpr int64_t kLarge = 256;
  const Dim growth = resize.output().dim(resize.op.axis) - resize.input(0).dim(resize.op.axis);
  return growth.substitute([](int) { return std::optional<Dim>(kLarge); }).offset() > 0;
}

std::optional<Value> merge_transposes(Match<Transpose> outer) {
  const Value x = outer.input(0);
  if (!x.match<Transpose>() && !keeps_order(x.shape(), outer.op.perm)) return std::nullopt;
  return simplest_transpose(x, outer.op.perm);
}

}  // namespace kiln
