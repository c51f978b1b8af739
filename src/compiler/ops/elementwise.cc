#include "compiler/ops/elementwise.h"

#include "compiler/ir/type_rules.h"
#include "compiler/ops/constants.h"

namespace kiln {
namespace {

void require_bits(TypeRules& rules) {
  if (rules.input(0).dtype != DType::kBool) rules.require_integer(0);
}

bool is_complex(DType dtype) { return dtype == DType::kComplex64 || dtype == DType::kComplex128; }

}  // namespace

Types infer(const Unary& op, TypeRules& rules) {
  switch (op.fn) {
    case UnaryFn::kNot: require_bits(rules); break;
    case UnaryFn::kNeg:
    case UnaryFn::kAbs:
    case UnaryFn::kSign: rules.require_real(0); break;
    default: rules.require_float(0);
  }
  const Type& x = rules.input(0);
  return {{op.fn == UnaryFn::kIsNan ? DType::kBool : x.dtype, x.shape}};
}

Types infer(const Binary& op, TypeRules& rules) {
  rules.require_same_dtype(0, 1);
  const Type& a = rules.input(0);
  if (is_bitwise(op.fn)) require_bits(rules);
  if (op.fn != BinaryFn::kEqual || a.dtype != DType::kString) rules.require_real(0);
  return {{is_comparison(op.fn) ? DType::kBool : a.dtype,
           rules.broadcast(a.shape, rules.input(1).shape)}};
}

Types infer(const Select& /*op*/, TypeRules& rules) {
  rules.require_dtype(0, DType::kBool);
  rules.require_same_dtype(1, 2);
  const Dims choices = rules.broadcast(rules.input(1).shape, rules.input(2).shape);
  return {{rules.input(1).dtype, rules.broadcast(rules.input(0).shape, choices)}};
}

Types infer(const Cast& op, TypeRules& rules) {
  const Type& x = rules.input(0);
  if (is_complex(x.dtype) || is_complex(op.to)) {
    fail("cannot cast {} to {}", dtype_name(x.dtype), dtype_name(op.to));
  }
  return {{op.to, x.shape}};
}

Value unary(UnaryFn fn, Value x) { return x.graph().add(Unary{fn}, {x}); }
Value binary(BinaryFn fn, Value a, Value b) { return a.graph().add(Binary{fn}, {a, b}); }
Value binary(BinaryFn fn, Value a, double b) { return binary(fn, a, scalar_like(a, b)); }

Value select(Value condition, Value if_true, Value if_false) {
  return condition.graph().add(Select{}, {condition, if_true, if_false});
}

Value cast(Value x, DType to, const ConvertOptions& options) {
  return x.dtype() == to ? x : x.graph().add(Cast{to, options}, {x});
}

Value widened(Value x) {
  return x && is_float(x.dtype()) && bit_width(x.dtype()) < 32 ? cast(x, DType::kFloat32) : x;
}

Value operator-(Value x) { return unary(UnaryFn::kNeg, x); }
Value operator+(Value a, Value b) { return binary(BinaryFn::kAdd, a, b); }
Value operator-(Value a, Value b) { return binary(BinaryFn::kSub, a, b); }
Value operator*(Value a, Value b) { return binary(BinaryFn::kMul, a, b); }
Value operator/(Value a, Value b) { return binary(BinaryFn::kDiv, a, b); }
Value operator+(Value a, double b) { return a + scalar_like(a, b); }
Value operator-(Value a, double b) { return a - scalar_like(a, b); }
Value operator*(Value a, double b) { return a * scalar_like(a, b); }
Value operator/(Value a, double b) { return a / scalar_like(a, b); }
Value operator-(double a, Value b) { return scalar_like(b, a) - b; }
Value operator/(double a, Value b) { return scalar_like(b, a) / b; }

Value sqrt(Value x) { return unary(UnaryFn::kSqrt, x); }
Value exp(Value x) { return unary(UnaryFn::kExp, x); }
Value log(Value x) { return unary(UnaryFn::kLog, x); }
Value maximum(Value a, Value b) { return binary(BinaryFn::kMax, a, b); }
Value minimum(Value a, Value b) { return binary(BinaryFn::kMin, a, b); }
Value relu(Value x) { return binary(BinaryFn::kMax, x, 0); }

Value clamp(Value x, double low, double high) {
  return binary(BinaryFn::kMin, binary(BinaryFn::kMax, x, low), high);
}

Value equal(Value a, Value b) { return binary(BinaryFn::kEqual, a, b); }
Value less(Value a, Value b) { return binary(BinaryFn::kLess, a, b); }
Value less_equal(Value a, Value b) { return binary(BinaryFn::kLessEqual, a, b); }

}  // namespace kiln
