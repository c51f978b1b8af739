#include "compiler/frontend/onnx/operators/gemm.h"

#include "compiler/frontend/expect.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/linear.h"
#include "compiler/ops/shape.h"

namespace kiln::frontend::onnx {
namespace {

Value scaled(Value x, double factor) {
  if (factor == 1) return x;
  if (is_float(x.dtype())) return x * factor;
  const bool is_whole = factor > -kMaxSize && factor < kMaxSize && factor == int64_t(factor);
  if (!is_whole) fail("integers cannot be scaled by {}", factor);
  return x * factor;
}

Values import_gemm(const NodeContext& node) { return {read_gemm(node)}; }

}  // namespace

Value scaled_matmul(double alpha, Value a, Value b) { return scaled(matmul(a, b), alpha); }

Value read_gemm_operand(const NodeContext& node, int index, std::string_view name,
                        std::string_view flag) {
  const Value x = node.input(index);
  // PyTorch exports `linear(x.squeeze())` as Gemm. ONNX Runtime takes a batch of one as a row.
  if (name == "A" && x.rank() == 1) return with_rank(x, 2);
  expect_rank(x, 2, name);
  return node.get_flag(flag) ? swap_axes(x, 0, 1) : x;
}

Value read_gemm(const NodeContext& node) {
  const Value a = read_gemm_operand(node, 0, "A", "transA");
  const Value b = read_gemm_operand(node, 1, "B", "transB");
  const Value y = scaled_matmul(node.get_float("alpha", 1), a, b);
  const Value bias = node.optional_input(2);
  const float beta = node.get_float("beta", 1);
  if (!bias || beta == 0) return y;
  expect_broadcasts_to(bias, Dims(y.shape()), "C");
  return y + scaled(bias, beta);
}

Operators gemm_operators() { return {{"Gemm", 1, import_gemm}}; }

}  // namespace kiln::frontend::onnx
