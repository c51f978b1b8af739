#include "compiler/ops/reduce.h"

#include <algorithm>
#include <cfloat>

#include "compiler/frontend/onnx/arguments.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/shape.h"

namespace kiln::frontend::onnx {
namespace {

/// Ascending. They became an input at opset 13 for ReduceSum, and at 18 for the others.
Ints reduced_axes(const NodeContext& node) {
  const int rank = node.input(0).rank();
  const int input_since = node.op_type() == "ReduceSum" ? 13 : 18;
  Ints axes = find_ints(node, {"axes", 1, input_since}).value_or(Ints());
  if (!node.get_flag("noop_with_empty_axes") && axes.empty()) return axis_range(0, rank);
  for (int64_t& axis : axes) axis = normalize_axis(axis, rank);
  std::sort(axes.begin(), axes.end());
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  return axes;
}

template <Value (*reduction)(Value, const Ints&)>
Values import_reduce(const NodeContext& node) {
  const Value x = node.input(0);
  const Ints axes = reduced_axes(node);
  const Value result = cast(reduction(x, axes), x.dtype());
  return {node.get_flag("keepdims", true) ? result : squeeze(result, axes)};
}

template <Reduce::Fn fn>
Value plain(Value x, const Ints& axes) {
  return reduce(fn, x, axes);
}

Value as_wide_float(Value x) { return is_float(x.dtype()) ? widened(x) : cast(x, DType::kFloat64); }

Value l1_norm(Value x, const Ints& axes) { return sum(unary(UnaryFn::kAbs, x), axes); }

Value sum_of_squares(Value x, const Ints& axes) {
  const Value wide = widened(x);
  return sum(wide * wide, axes);
}

Value l2_norm(Value x, const Ints& axes) { return sqrt(sum_of_squares(as_wide_float(x), axes)); }

Value log_sum(Value x, const Ints& axes) { return log(sum(as_wide_float(x), axes)); }

Value log_sum_exp(Value x, const Ints& axes) {
  const Value wide = as_wide_float(x);
  // The shift must be finite, or an infinite element would turn into NaN.
  const double largest = wide.dtype() == DType::kFloat64 ? DBL_MAX : FLT_MAX;
  const Value shift = clamp(reduce(Reduce::Fn::kMax, wide, axes), -largest, largest);
  return log(sum(exp(wide - shift), axes)) + shift;
}

}  // namespace

Operators reduce_operators() {
  return {
      {"ReduceL1", 1, import_reduce<l1_norm>},
      {"ReduceL2", 1, import_reduce<l2_norm>},
      {"ReduceLogSum", 1, import_reduce<log_sum>},
      {"ReduceLogSumExp", 1, import_reduce<log_sum_exp>},
      {"ReduceMax", 1, import_reduce<plain<Reduce::Fn::kMax>>},
      {"ReduceMean", 1, import_reduce<mean>},
      {"ReduceMin", 1, import_reduce<plain<Reduce::Fn::kMin>>},
      {"ReduceProd", 1, import_reduce<plain<Reduce::Fn::kProduct>>},
      {"ReduceSum", 1, import_reduce<sum>},
      {"ReduceSumSquare", 1, import_reduce<sum_of_squares>},
  };
}

}  // namespace kiln::frontend::onnx
