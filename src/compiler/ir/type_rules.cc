#include "compiler/ir/type_rules.h"

namespace kiln {

const Type& TypeRules::any_input(int index) const {
  if (!has_input(index)) fail("operand {} is missing", index + 1);
  return node_.input(index).type();
}

const Type& TypeRules::input(int index) const {
  const Type& type = any_input(index);
  require(type.is_tensor(), index, "be a tensor");
  return type;
}

void TypeRules::require(bool holds, int index, std::string_view demand) const {
  if (holds) return;
  const Value value = node_.input(index);
  fail("{} must {}, but is {}",
       value.name().empty() ? fmt::format("operand {}", index + 1) : "'" + value.name() + "'",
       demand, value.type().text());
}

void TypeRules::require_rank(int index, int rank) const {
  if (input(index).rank() != rank) require(false, index, fmt::format("have rank {}", rank));
}

void TypeRules::require_min_rank(int index, int rank) const {
  if (input(index).rank() < rank) require(false, index, fmt::format("have rank {} or more", rank));
}

void TypeRules::require_dtype(int index, DType dtype) const {
  if (input(index).dtype != dtype) require(false, index, fmt::format("be {}", dtype_name(dtype)));
}

void TypeRules::require_same_dtype(int first, int second) const {
  if (input(first).dtype == input(second).dtype) return;
  fail("the operands must have one element type, but are {} and {}", input(first).text(),
       input(second).text());
}

void TypeRules::require_float(int index) const {
  require(is_float(input(index).dtype), index, "hold floats");
}

void TypeRules::require_integer(int index) const {
  require(is_integer(input(index).dtype), index, "hold integers");
}

void TypeRules::require_real(int index) const {
  const DType dtype = input(index).dtype;
  require(is_real(dtype), index, "hold real numbers");
}

void TypeRules::require_equal(const Dim& a, const Dim& b, std::string_view what) const {
  node_.graph().require(Relation::kEqual, a, b, what);
}

void TypeRules::require_at_most(const Dim& a, const Dim& b, std::string_view what) const {
  node_.graph().require(Relation::kAtMost, a, b, what);
}

void TypeRules::require_broadcasts_to(const Dims& from, const Dims& to) const {
  if (from.size() > to.size()) {
    fail("the shape {} does not broadcast to {}", shape_text(from), shape_text(to));
  }
  for (size_t axis = 0; axis < from.size(); ++axis) {
    node_.graph().require(Relation::kBroadcastsTo, from[axis], to[to.size() - from.size() + axis],
                          "the sizes");
  }
}

}  // namespace kiln
