#include <cmath>

#include "compiler/frontend/onnx/node_context.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/linear.h"
#include "compiler/ops/math.h"
#include "compiler/ops/shape.h"

namespace kiln::frontend::onnx {
namespace {

template <UnaryFn fn>
Values import_unary(const NodeContext& node) {
  return {unary(fn, node.input(0))};
}

/// The second operand. Before opset 7, `axis` could align it with inner axes of the first.
Value second_operand(const NodeContext& node) {
  const Value b = node.input(1);
  if (node.opset() >= 7) return b;
  const auto axis = node.find<int64_t>("axis");
  if (!node.get_flag("broadcast") || !axis || b.type().size() == 1) return b;
  const int rank = node.input(0).rank();
  const int64_t spanned = rank - normalize_axis(*axis, rank);
  if (b.rank() > spanned) {
    fail("{} does not fit into {} from axis {}", b.type().text(), node.input(0).type().text(),
         *axis);
  }
  return unsqueeze(b, axis_range(b.rank(), spanned));
}

template <BinaryFn fn>
Values import_binary(const NodeContext& node) {
  return {binary(fn, node.input(0), second_operand(node))};
}

template <BinaryFn fn>
Values import_swapped(const NodeContext& node) {
  return {binary(fn, second_operand(node), node.input(0))};
}

Value combine(BinaryFn fn, const Values& operands) {
  Value result = operands[0];
  for (size_t i = 1; i < operands.size(); ++i) result = binary(fn, result, operands[i]);
  return result;
}

template <BinaryFn fn>
Values import_variadic(const NodeContext& node) {
  return {combine(fn, node.inputs())};
}

Values import_mean(const NodeContext& node) {
  Values operands = node.inputs();
  for (Value& operand : operands) operand = widened(operand);
  return {cast(combine(BinaryFn::kAdd, operands) / node.input_count(), node.input(0).dtype())};
}

/// Whether `x` is one constant that `dtype` holds exactly.
bool is_exact_in(Value x, DType dtype) {
  const auto value = scalar_value(x);
  return value && to_vector<double>(converted(*x.constant(), dtype))[0] == *value;
}

Values import_pow(const NodeContext& node) {
  const Value base = node.input(0);
  const Value exponent = second_operand(node);
  DType common = base.dtype();
  if (exponent.dtype() != common && !is_exact_in(exponent, common)) {
    common = is_integer(common) && is_integer(exponent.dtype()) ? DType::kInt64 : DType::kFloat64;
  }
  return {cast(binary(BinaryFn::kPow, cast(base, common), cast(exponent, common)), base.dtype())};
}

Values import_mod(const NodeContext& node) {
  const BinaryFn fn = node.get_flag("fmod") ? BinaryFn::kRem : BinaryFn::kMod;
  return {binary(fn, node.input(0), node.input(1))};
}

Values import_bit_shift(const NodeContext& node) {
  const auto fn = node.get_choice<BinaryFn>(
      "direction", "", {{"LEFT", BinaryFn::kShiftLeft}, {"RIGHT", BinaryFn::kShiftRight}});
  return {binary(fn, node.input(0), node.input(1))};
}

/// Until opset 13, it also took integers.
Values import_erf(const NodeContext& node) {
  const Value x = node.input(0);
  const Value real = is_integer(x.dtype()) ? cast(x, DType::kFloat64) : x;
  return {cast(unary(UnaryFn::kErf, real), x.dtype())};
}

Values import_reciprocal(const NodeContext& node) { return {1 / node.input(0)}; }

Values import_is_inf(const NodeContext& node) {
  // Some narrow floats have no infinity to compare with.
  const Value x = widened(node.input(0));
  const bool positive = node.get_flag("detect_positive", true);
  const bool negative = node.get_flag("detect_negative", true);
  if (!positive && !negative) return {filled(node.graph(), x.shape(), 0, DType::kBool)};
  const Value tested = positive && negative ? unary(UnaryFn::kAbs, x) : x;
  return {binary(BinaryFn::kEqual, tested, positive ? HUGE_VAL : -HUGE_VAL)};
}

Values import_where(const NodeContext& node) {
  return {select(node.input(0), node.input(1), node.input(2))};
}

Values import_matmul(const NodeContext& node) { return {matmul(node.input(0), node.input(1))}; }

Values import_det(const NodeContext& node) {
  return {node.graph().add(Determinant{}, {node.input(0)})};
}

Values import_inverse(const NodeContext& node) {
  return {node.graph().add(MatrixInverse{}, {node.input(0)})};
}

template <bool kProduct>
Values import_cumulative(const NodeContext& node) {
  const Value x = node.input(0);
  const Cumulative op{normalize_axis(node.constant_int(1), x.rank()), kProduct,
                      node.get_flag("exclusive"), node.get_flag("reverse")};
  return {node.graph().add(op, {x})};
}

ConvertOptions convert_options(const NodeContext& node) {
  using Rounding = ConvertOptions::PowerRounding;
  return {node.get_flag("saturate", true),
          node.get_choice<Rounding>(
              "round_mode", "up",
              {{"up", Rounding::kUp}, {"down", Rounding::kDown}, {"nearest", Rounding::kNearest}})};
}

/// Before opset 6, Cast gave its target by name.
DType named_cast_target(const NodeContext& node) {
  const auto given = node.get<std::string>("to");
  std::string name = given;
  for (char& c : name) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  const auto dtype = dtype_from_name(name == "float"    ? "float32"
                                     : name == "double" ? "float64"
                                                        : name);
  if (!dtype) fail("attribute 'to' is '{}', which is not an element type", given);
  return *dtype;
}

Values import_cast(const NodeContext& node) {
  const DType to = node.opset() < 6 ? named_cast_target(node) : node.get<DType>("to");
  return {cast(node.input(0), to, convert_options(node))};
}

Values import_cast_like(const NodeContext& node) {
  return {cast(node.input(0), node.input(1).dtype(), convert_options(node))};
}

Values import_bit_cast(const NodeContext& node) {
  return {node.graph().add(BitCast{node.get<DType>("to")}, {node.input(0)})};
}

}  // namespace

Operators math_operators() {
  return {
      {"Abs", 1, import_unary<UnaryFn::kAbs>},
      {"Acos", 7, import_unary<UnaryFn::kAcos>},
      {"Acosh", 9, import_unary<UnaryFn::kAcosh>},
      {"Add", 1, import_binary<BinaryFn::kAdd>},
      {"And", 1, import_binary<BinaryFn::kAnd>},
      {"Asin", 7, import_unary<UnaryFn::kAsin>},
      {"Asinh", 9, import_unary<UnaryFn::kAsinh>},
      {"Atan", 7, import_unary<UnaryFn::kAtan>},
      {"Atanh", 9, import_unary<UnaryFn::kAtanh>},
      {"BitCast", 26, import_bit_cast},
      {"BitShift", 11, import_bit_shift},
      {"BitwiseAnd", 18, import_binary<BinaryFn::kAnd>},
      {"BitwiseNot", 18, import_unary<UnaryFn::kNot>},
      {"BitwiseOr", 18, import_binary<BinaryFn::kOr>},
      {"BitwiseXor", 18, import_binary<BinaryFn::kXor>},
      {"Cast", 1, import_cast},
      {"CastLike", 15, import_cast_like},
      {"Ceil", 1, import_unary<UnaryFn::kCeil>},
      {"Cos", 7, import_unary<UnaryFn::kCos>},
      {"Cosh", 9, import_unary<UnaryFn::kCosh>},
      {"CumProd", 26, import_cumulative<true>},
      {"CumSum", 11, import_cumulative<false>},
      {"Det", 11, import_det},
      {"Div", 1, import_binary<BinaryFn::kDiv>},
      {"Equal", 1, import_binary<BinaryFn::kEqual>},
      {"Erf", 9, import_erf},
      {"Exp", 1, import_unary<UnaryFn::kExp>},
      {"Floor", 1, import_unary<UnaryFn::kFloor>},
      {"Greater", 1, import_swapped<BinaryFn::kLess>},
      {"GreaterOrEqual", 12, import_swapped<BinaryFn::kLessEqual>},
      {"HardSwish", 14, import_unary<UnaryFn::kHardSwish>},
      {"Inverse", 1, import_inverse, kMicrosoftDomain},
      {"IsInf", 10, import_is_inf},
      {"IsNaN", 9, import_unary<UnaryFn::kIsNan>},
      {"Less", 1, import_binary<BinaryFn::kLess>},
      {"LessOrEqual", 12, import_binary<BinaryFn::kLessEqual>},
      {"Log", 1, import_unary<UnaryFn::kLog>},
      {"MatMul", 1, import_matmul},
      {"Max", 1, import_variadic<BinaryFn::kMax>},
      {"Mean", 1, import_mean},
      {"Min", 1, import_variadic<BinaryFn::kMin>},
      {"Mod", 10, import_mod},
      {"Mul", 1, import_binary<BinaryFn::kMul>},
      {"Neg", 1, import_unary<UnaryFn::kNeg>},
      {"Not", 1, import_unary<UnaryFn::kNot>},
      {"Or", 1, import_binary<BinaryFn::kOr>},
      {"Pow", 1, import_pow},
      {"Reciprocal", 1, import_reciprocal},
      {"Round", 11, import_unary<UnaryFn::kRound>},
      {"Sigmoid", 1, import_unary<UnaryFn::kSigmoid>},
      {"Sign", 9, import_unary<UnaryFn::kSign>},
      {"Sin", 7, import_unary<UnaryFn::kSin>},
      {"Sinh", 9, import_unary<UnaryFn::kSinh>},
      {"Softplus", 1, import_unary<UnaryFn::kSoftplus>},
      {"Sqrt", 1, import_unary<UnaryFn::kSqrt>},
      {"Sub", 1, import_binary<BinaryFn::kSub>},
      {"Sum", 1, import_variadic<BinaryFn::kAdd>},
      {"Tan", 7, import_unary<UnaryFn::kTan>},
      {"Tanh", 1, import_unary<UnaryFn::kTanh>},
      {"Where", 9, import_where},
      {"Xor", 1, import_binary<BinaryFn::kXor>},
  };
}

}  // namespace kiln::frontend::onnx
