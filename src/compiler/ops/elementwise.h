#pragma once

#include "common/op_defs/elementwise.h"
#include "compiler/ir/graph.h"

namespace kiln {

Types infer(const Unary& op, TypeRules& rules);
Types infer(const Binary& op, TypeRules& rules);
Types infer(const Select& op, TypeRules& rules);
Types infer(const Cast& op, TypeRules& rules);

Value unary(UnaryFn fn, Value x);
Value binary(BinaryFn fn, Value a, Value b);
/// `b` takes `a`'s element type.
Value binary(BinaryFn fn, Value a, double b);
Value select(Value condition, Value if_true, Value if_false);
/// Returns `x` if it has that type already.
Value cast(Value x, DType to, const ConvertOptions& options = {});
/// Casts a float narrower than float32 up to it, for arithmetic in several steps.
Value widened(Value x);

Value operator-(Value x);
Value operator+(Value a, Value b);
Value operator-(Value a, Value b);
Value operator*(Value a, Value b);
Value operator/(Value a, Value b);
Value operator+(Value a, double b);
Value operator-(Value a, double b);
Value operator*(Value a, double b);
Value operator/(Value a, double b);
Value operator-(double a, Value b);
Value operator/(double a, Value b);

Value sqrt(Value x);
Value exp(Value x);
Value log(Value x);
Value maximum(Value a, Value b);
Value minimum(Value a, Value b);
Value relu(Value x);
Value clamp(Value x, double low, double high);
Value equal(Value a, Value b);
Value less(Value a, Value b);
Value less_equal(Value a, Value b);

}  // namespace kiln
