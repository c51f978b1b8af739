#pragma once

#include "common/op_defs/control_flow.h"
#include "compiler/ir/graph.h"

namespace kiln {

Types infer(const If& op, TypeRules& rules);
Types infer(const Loop& op, TypeRules& rules);
Types infer(const Guard& op, TypeRules& rules);

/// Whether two types differ at most in their shapes.
bool same_but_for_shape(const Type& a, const Type& b);

/// A tensor of one element, as a scalar. `what` names it in errors.
Value as_scalar(Value x, std::string_view what);
/// The same, for one that must be bool.
Value as_condition(Value x);
/// The same, for an integer, which becomes an int64.
Value as_index(Value x, std::string_view what);

/// The value of a condition, if it is known now.
std::optional<bool> known_truth(Value condition);

}  // namespace kiln
