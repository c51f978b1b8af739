#include "compiler/ops/constants.h"

#include "common/base/convert.h"
#include "compiler/ops/shape.h"

namespace kiln {

Value scalar(Graph& graph, double value, DType dtype) {
  if (!is_real(dtype)) {
    fail("expected real numbers, but found {}", dtype_name(dtype));
  }
  return graph.add_constant(to_tensor<double>({value}, dtype).reshaped({}));
}

Value scalar_like(Value like, double value) { return scalar(like.graph(), value, like.dtype()); }

Value ints_constant(Graph& graph, const Ints& values) {
  return graph.add_constant(to_tensor(values));
}

Value filled(Graph& graph, const Dims& shape, double value, DType dtype) {
  return expand(scalar(graph, value, dtype), shape);
}

std::optional<double> scalar_value(Value x) {
  const Tensor* tensor = x.constant();
  if (!tensor || tensor->size() != 1) return std::nullopt;
  const DType dtype = tensor->dtype();
  if (!is_real(dtype)) return std::nullopt;
  return to_vector<double>(*tensor)[0];
}

}  // namespace kiln
