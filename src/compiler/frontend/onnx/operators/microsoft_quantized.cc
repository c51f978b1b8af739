#include "compiler/frontend/expect.h"
#include "compiler/frontend/onnx/arguments.h"
#include "compiler/frontend/onnx/operators/gemm.h"
#include "compiler/frontend/onnx/window_attributes.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/integer_linear.h"
#include "compiler/ops/normalize.h"
#include "compiler/ops/quantize.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/window.h"

// The operators that ONNX Runtime's quantizer writes, beside ONNX's own.

namespace kiln::frontend::onnx {
namespace {

/// The real numbers in input `index`, whose scale and zero point follow it.
Value real_input(const NodeContext& node, int index) {
  return dequantize({}, node.input(index), single(node.input(index + 1)),
                    single(node.optional_input(index + 2)));
}

/// Quantizes by the scale in input `index` and the zero point after it.
Values quantized(const NodeContext& node, Value y, int index, DType dtype) {
  return {quantize({dtype}, y, single(node.input(index)), single(node.optional_input(index + 1)))};
}

/// For the operators whose inputs are x, its scale and zero point, and those of the result.
Values apply(const NodeContext& node, FunctionRef<Value(Value)> function) {
  return quantized(node, function(real_input(node, 0)), 3, node.input(0).dtype());
}

template <BinaryFn fn>
Values import_quantized_binary(const NodeContext& node) {
  const Value a = real_input(node, 0);
  return quantized(node, binary(fn, a, real_input(node, 3)), 6, node.input(0).dtype());
}

Values import_sigmoid(const NodeContext& node) {
  return apply(node, [](Value x) { return unary(UnaryFn::kSigmoid, x); });
}

Values import_leaky_relu(const NodeContext& node) {
  const float slope = node.get_float("alpha", 0.01F);
  return apply(node, [&](Value x) { return binary(BinaryFn::kLeakyRelu, x, slope); });
}

Values import_quantized_softmax(const NodeContext& node) {
  const int64_t axis = normalize_axis(node.get_int("axis", -1), node.input(0).rank());
  const bool flattens = node.get<int64_t>("opset") < 13;
  return apply(node, [&](Value x) {
    return reshape(softmax(flattens ? flatten(x, axis, x.rank()) : x, axis), x.shape());
  });
}

Values import_global_average_pool(const NodeContext& node) {
  const int first = node.get_flag("channels_last") ? 1 : 2;
  return apply(node, [&](Value x) { return mean(x, axis_range(first, first + spatial_rank(x))); });
}

Values import_quantized_average_pool(const NodeContext& node) {
  const int rank = 2 + spatial_rank(node.input(0));
  const Ints order =
      node.get_flag("channels_last") ? channels_last_order(rank) : axis_range(0, rank);
  return apply(node, [&](Value x) {
    const Value planes = transpose(x, inverse_permutation(order));
    return transpose(pool(read_average_pool(node, planes), planes), order);
  });
}

Values import_quantized_concat(const NodeContext& node) {
  Values parts;
  for (int index = 2; index < node.input_count(); index += 3) {
    parts.push_back(real_input(node, index));
  }
  return quantized(node, concat(parts, node.get<int64_t>("axis")), 0, node.input(1).dtype());
}

Values import_quantized_where(const NodeContext& node) {
  const Value if_true = real_input(node, 1);
  const Value chosen = select(node.input(0), if_true, real_input(node, 4));
  return quantized(node, chosen, 7, node.input(1).dtype());
}

/// The bias is in the unit of the integer sums. Without a scale of its own the result is real.
Values import_quantized_gemm(const NodeContext& node) {
  const ShiftedBytes a{read_gemm_operand(node, 0, "A", "transA"), single(node.optional_input(2))};
  const ShiftedBytes b{read_gemm_operand(node, 3, "B", "transB"), node.optional_input(5)};
  Value sums = integer_matmul(a, b);
  if (const Value bias = node.optional_input(6)) {
    expect_broadcasts_to(bias, Dims(sums.shape()), "C");
    sums = sums + bias;
  }
  const Value unit = single(node.input(1)) * node.get_float("alpha", 1) * node.input(4);
  const Value y = cast(sums, DType::kFloat32) * unit;
  return node.optional_input(7) ? quantized(node, y, 7, node.input(8).dtype()) : Values{y};
}

Values with_bias(Value product, Value bias) {
  expect_shape(bias, {product.dim(-1)}, "bias");
  return {bias ? product + bias : product};
}

Values import_dynamic_matmul(const NodeContext& node) {
  const Quantized a = quantize_by_range(node.input(0), DType::kUint8, false);
  const Quantized b{node.input(1), node.input(2), node.optional_input(3)};
  return with_bias(scaled_integer_matmul(a, b), node.optional_input(4));
}

Values import_matmul_to_float(const NodeContext& node) {
  const Quantized a{node.input(0), node.input(2), node.optional_input(4)};
  const Quantized b{node.input(1), node.input(3), node.optional_input(5)};
  return with_bias(scaled_integer_matmul(a, b), node.optional_input(6));
}

}  // namespace

Operators microsoft_quantized_operators() {
  return {
      {"DynamicQuantizeMatMul", 1, import_dynamic_matmul, kMicrosoftDomain},
      {"MatMulIntegerToFloat", 1, import_matmul_to_float, kMicrosoftDomain},
      {"QGemm", 1, import_quantized_gemm, kMicrosoftDomain},
      {"QLinearAdd", 1, import_quantized_binary<BinaryFn::kAdd>, kMicrosoftDomain},
      {"QLinearAveragePool", 1, import_quantized_average_pool, kMicrosoftDomain},
      {"QLinearConcat", 1, import_quantized_concat, kMicrosoftDomain},
      {"QLinearGlobalAveragePool", 1, import_global_average_pool, kMicrosoftDomain},
      {"QLinearLeakyRelu", 1, import_leaky_relu, kMicrosoftDomain},
      {"QLinearMul", 1, import_quantized_binary<BinaryFn::kMul>, kMicrosoftDomain},
      {"QLinearSigmoid", 1, import_sigmoid, kMicrosoftDomain},
      {"QLinearSoftmax", 1, import_quantized_softmax, kMicrosoftDomain},
      {"QLinearWhere", 1, import_quantized_where, kMicrosoftDomain},
  };
}

}  // namespace kiln::frontend::onnx
