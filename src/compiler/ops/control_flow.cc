#include "compiler/ops/control_flow.h"

#include "compiler/ir/type_rules.h"
#include "compiler/ops/data_dependent_shapes.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/sizes.h"

namespace kiln {
namespace {

void require_scalar(const TypeRules& rules, int index, DType dtype) {
  rules.require_dtype(index, dtype);
  rules.require_rank(index, 0);
}

bool can_pass_as(const Type& a, const Type& b) {
  return same_but_for_shape(a, b) && (!a.is_tensor() || a.rank() == b.rank());
}

/// Checks the operands from `operand` on against the region's inputs from `input` on.
void check_arguments(const TypeRules& rules, int operand, const Graph& region, size_t input) {
  for (const Value parameter : std::span(region.inputs()).subspan(input)) {
    KILN_ASSERT(can_pass_as(rules.any_input(operand++), parameter.type()));
  }
}

}  // namespace

Types infer(const If& op, TypeRules& rules) {
  require_scalar(rules, 0, DType::kBool);
  const Graph& first = rules.region(0);
  const Graph& second = rules.region(1);
  KILN_ASSERT(std::ssize(first.inputs()) == op.then_captures);
  KILN_ASSERT(rules.input_count() == 1 + op.then_captures + std::ssize(second.inputs()));
  check_arguments(rules, 1, first, 0);
  check_arguments(rules, 1 + op.then_captures, second, 0);
  Types types;
  for (size_t i = 0; i < first.outputs().size(); ++i) {
    const Type& type = first.outputs()[i].type();
    KILN_ASSERT(can_pass_as(type, second.outputs().at(i).type()));
    types.push_back(with_data_dependent_shape(type, op.shapes, i));
  }
  return types;
}

Types infer(const Loop& op, TypeRules& rules) {
  require_scalar(rules, 0, DType::kInt64);
  require_scalar(rules, 1, DType::kBool);
  const Graph& body = rules.region(0);
  KILN_ASSERT(rules.input_count() == 1 + std::ssize(body.inputs()));
  check_arguments(rules, 2, body, 1);
  Types types;
  for (int i = 0; i + 1 < std::ssize(body.outputs()); ++i) {
    Type type = body.outputs()[i + 1].type();
    KILN_ASSERT(i < op.carried ? can_pass_as(type, rules.any_input(i + 2)) : type.is_tensor());
    if (i >= op.carried && op.collect == Loop::Collect::kInSequence) type.kind = Kind::kSequence;
    types.push_back(with_data_dependent_shape(type, op.shapes, i));
  }
  return types;
}

Types infer(const Guard& /*op*/, TypeRules& rules) {
  require_scalar(rules, 0, DType::kBool);
  return {};
}

bool same_but_for_shape(const Type& a, const Type& b) {
  return a.dtype == b.dtype && a.kind == b.kind && a.optional == b.optional &&
         a.key_dtype == b.key_dtype;
}

Value as_scalar(Value x, std::string_view what) {
  if (!x.type().is_tensor() || provably_different(x.type().size(), 1)) {
    fail("{} must be a tensor of one element, but is {}", what, x.type().text());
  }
  return reshape(x, {});
}

Value as_condition(Value x) {
  if (x.dtype() != DType::kBool) fail("the condition must be bool, but is {}", x.type().text());
  return as_scalar(x, "the condition");
}

Value as_index(Value x, std::string_view what) {
  if (!is_integer(x.dtype())) fail("{} must be an integer, but is {}", what, x.type().text());
  return cast(as_scalar(x, what), DType::kInt64);
}

std::optional<bool> known_truth(Value condition) {
  const std::optional<Dims> known = known_sizes(condition);
  if (!known) return std::nullopt;
  if (known->front() == 0) return false;
  return provably_different(known->front(), 0) ? std::optional(true) : std::nullopt;
}

}  // namespace kiln
