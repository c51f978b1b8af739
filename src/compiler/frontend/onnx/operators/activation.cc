#include "compiler/frontend/onnx/arguments.h"
#include "compiler/frontend/onnx/node_context.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/shape.h"

namespace kiln::frontend::onnx {
namespace {

/// Imports a formula of several steps, which a narrow float must not round one by one.
template <Value (*formula)(const NodeContext&, Value)>
Values import_formula(const NodeContext& node) {
  const Value x = node.input(0);
  return {cast(formula(node, widened(x)), x.dtype())};
}

Values import_relu(const NodeContext& node) { return {relu(node.input(0))}; }

/// Null if there is none. The bounds were attributes until opset 11.
Value clip_bound(const NodeContext& node, int input, std::string_view name) {
  if (node.opset() < 11) {
    const auto bound = node.find<float>(name);
    return bound ? scalar_like(node.input(0), *bound) : Value();
  }
  return single(node.optional_input(input));
}

Values import_clip(const NodeContext& node) {
  Value x = node.input(0);
  if (const Value low = clip_bound(node, 1, "min")) x = maximum(x, low);
  if (const Value high = clip_bound(node, 2, "max")) x = minimum(x, high);
  return {x};
}

Values import_prelu(const NodeContext& node) {
  const Value x = node.input(0);
  Value slope = node.input(1);
  // Before opset 7, a vector held one slope for each channel.
  if (node.opset() < 7 && slope.rank() == 1 && x.rank() > 2) slope = along_axis(slope, 1, x.rank());
  return {binary(BinaryFn::kLeakyRelu, x, slope)};
}

Values import_gelu(const NodeContext& node) {
  const auto fn = node.get_choice<UnaryFn>(
      "approximate", "none", {{"none", UnaryFn::kGelu}, {"tanh", UnaryFn::kGeluTanh}});
  return {unary(fn, node.input(0))};
}

Value leaky_relu(const NodeContext& node, Value x) {
  return binary(BinaryFn::kLeakyRelu, x, node.get_float("alpha", 0.01F));
}

Value hard_sigmoid(const NodeContext& node, Value x) {
  return clamp(x * node.get_float("alpha", 0.2F) + node.get_float("beta", 0.5F), 0, 1);
}

Value swish(const NodeContext& node, Value x) {
  const float alpha = node.get_float("alpha", 1);
  return alpha == 1 ? unary(UnaryFn::kSilu, x) : x * unary(UnaryFn::kSigmoid, x * alpha);
}

Value negative_part(Value x) { return binary(BinaryFn::kMin, x, 0); }

/// A sum of two parts, unlike a selection, fuses into an elementwise program.
Value exponential_linear(Value x, float alpha) {
  return relu(x) + unary(UnaryFn::kExpm1, negative_part(x)) * alpha;
}

Value elu(const NodeContext& node, Value x) {
  return exponential_linear(x, node.get_float("alpha", 1));
}

Value selu(const NodeContext& node, Value x) {
  const bool is_old = node.opset() < 6;
  return exponential_linear(x, node.get_float("alpha", is_old ? 1.6732F : 1.67326319F)) *
         node.get_float("gamma", is_old ? 1.0507F : 1.05070102F);
}

Value celu(const NodeContext& node, Value x) {
  const float alpha = node.get_float("alpha", 1);
  return relu(x) + unary(UnaryFn::kExpm1, negative_part(x) / alpha) * alpha;
}

Value mish(const NodeContext&, Value x) {
  return x * unary(UnaryFn::kTanh, unary(UnaryFn::kSoftplus, x));
}

Value softsign(const NodeContext&, Value x) { return x / (unary(UnaryFn::kAbs, x) + 1); }

Value thresholded_relu(const NodeContext& node, Value x) {
  return select(less(scalar_like(x, node.get_float("alpha", 1)), x), x, scalar_like(x, 0));
}

Value shrink(const NodeContext& node, Value input) {
  // The attributes are floats even for integer elements.
  const Value x = is_float(input.dtype()) ? input : cast(input, DType::kFloat64);
  const float bias = node.get_float("bias", 0);
  const float threshold = node.get_float("lambd", 0.5F);
  const Value rest = select(less(scalar_like(x, threshold), x), x - bias, scalar_like(x, 0));
  return select(less(x, scalar_like(x, -threshold)), x + bias, rest);
}

// The formulas below are of experimental operators, which ONNX has since retired.

Value affine(const NodeContext& node, Value x) {
  return x * node.get_float("alpha", 1) + node.get_float("beta", 0);
}

Value scale(const NodeContext& node, Value x) { return x * node.get_float("scale", 1); }

Value image_scaler(const NodeContext& node, Value x) {
  const Value scaled = scale(node, x);
  const auto bias = node.find<std::vector<float>>("bias");
  if (!bias) return scaled;
  node.graph().require(Relation::kEqual, std::ssize(*bias), x.dim(1),
                       "the numbers of biases and of channels");
  return scaled + along_axis(node.graph().add_constant(to_tensor(*bias, x.dtype())), 1, x.rank());
}

Value parametric_softplus(const NodeContext& node, Value x) {
  return unary(UnaryFn::kSoftplus, x * node.get<float>("beta")) * node.get<float>("alpha");
}

Value scaled_tanh(const NodeContext& node, Value x) {
  return unary(UnaryFn::kTanh, x * node.get<float>("beta")) * node.get<float>("alpha");
}

}  // namespace

Operators activation_operators() {
  return {
      {"Affine", 1, import_formula<affine>},
      {"Celu", 12, import_formula<celu>},
      {"Clip", 1, import_clip},
      {"Elu", 1, import_formula<elu>},
      {"Gelu", 20, import_gelu},
      {"HardSigmoid", 1, import_formula<hard_sigmoid>},
      {"ImageScaler", 1, import_formula<image_scaler>},
      {"LeakyRelu", 1, import_formula<leaky_relu>},
      {"Mish", 18, import_formula<mish>},
      {"PRelu", 1, import_prelu},
      {"ParametricSoftplus", 1, import_formula<parametric_softplus>},
      {"Relu", 1, import_relu},
      {"Scale", 1, import_formula<scale>},
      {"ScaledTanh", 1, import_formula<scaled_tanh>},
      {"Selu", 1, import_formula<selu>},
      {"Shrink", 9, import_formula<shrink>},
      {"Softsign", 1, import_formula<softsign>},
      {"Swish", 24, import_formula<swish>},
      {"ThresholdedRelu", 1, import_formula<thresholded_relu>},
  };
}

}  // namespace kiln::frontend::onnx
