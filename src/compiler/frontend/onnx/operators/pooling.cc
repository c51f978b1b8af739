#include "compiler/frontend/expect.h"
#include "compiler/frontend/onnx/window_attributes.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/index.h"
#include "compiler/ops/patches.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/sizes.h"
#include "compiler/ops/window.h"

namespace kiln::frontend::onnx {
namespace {

Ints spatial_axes(Value x) { return axis_range(2, 2 + spatial_rank(x)); }

Values import_max_pool(const NodeContext& node) {
  const Value x = node.input(0);
  const Pool op = read_pool(node, x, Pool::Fn::kMax);
  if (!node.has_output(1)) return {pool(op, x)};
  const MaxPoolIndices indices{op.window, op.ceil_mode, node.get_flag("storage_order")};
  return {pool(op, x), node.graph().add(indices, {x})};
}

/// Before opset 19, ONNX Runtime divides by the whole window even where the padded image is smaller
/// than that. ONNX gives no result there, and neither does PyTorch.
void pad_to_one_window(Window& window, Value x) {
  for (int axis = 0; axis < window.rank(); ++axis) {
    const int64_t span = window_span(window, axis);
    Dim& after = window.pads_after[axis];
    const Dim padded = x.dim(2 + axis) + window.pads_before[axis] + after;
    if (!padded.is_constant()) {
      // A shorter image than this has no result at all.
      const Dim is_short = if_negative(padded - (span - window.strides[axis] + 1), 0,
                                       if_negative(padded - span, 1, 0));
      x.graph().assume(Relation::kEqual, is_short, 0, "the image is smaller than the window{}");
    } else if (padded.offset() < span && padded.offset() > span - window.strides[axis]) {
      after = after + span - padded;
    }
  }
}

Values import_average_pool(const NodeContext& node) {
  const Value x = node.input(0);
  Pool op = read_average_pool(node, x);
  if (op.fn == Pool::Fn::kAverageWithPadding && !op.ceil_mode && node.opset() < 19) {
    pad_to_one_window(op.window, x);
  }
  return {pool(op, x)};
}

Values import_max_unpool(const NodeContext& node) {
  const Value x = node.input(0);
  const Window window = read_explicit_window(node, read_window_size(node, x));
  expect_shape(node.input(1), Dims(x.shape()), "I");
  expect_shape(node.optional_input(2), {x.rank()}, "output_shape");
  const auto unpooled = [&](const Dims& shape) {
    const auto flat = [&](Value v) { return flatten(v, 0, x.rank()); };
    const Value zeros = filled(node.graph(), shape, 0, x.dtype());
    return reshape(node.graph().add(ScatterElements{}, {flat(zeros), flat(node.input(1)), flat(x)}),
                   shape);
  };
  // A MaxPool's indices refer to its whole input, whose shape is what 'output_shape' restores.
  if (node.optional_input(2) && node.input(1).match<MaxPoolIndices>()) {
    return {unpooled(read_sizes(node.input(2)))};
  }

  Dims shape = x.shape();
  for (int axis = 0; axis < window.rank(); ++axis) {
    shape[2 + axis] = (shape[2 + axis] - 1) * window.strides[axis] + window.size[axis] -
                      window.pads_before[axis] - window.pads_after[axis];
  }
  const Value y = unpooled(shape);
  if (!node.optional_input(2)) return {y};

  // ONNX's reference takes indices to refer to the shape above, which it then extends.
  Dims growth = read_sizes(node.input(2));
  for (int axis = 0; axis < x.rank(); ++axis) {
    node.graph().require(Relation::kAtMost, shape[axis], growth[axis],
                         "the unpooled size and 'output_shape'");
    growth[axis] = growth[axis] - shape[axis];
  }
  return {pad(y, Dims(x.rank(), 0), growth)};
}

template <Reduce::Fn fn>
Values import_global_pool(const NodeContext& node) {
  return {reduce(fn, node.input(0), spatial_axes(node.input(0)))};
}

/// The p-norm of the groups of elements that `add_up` sums.
Value lp_norm(const NodeContext& node, FunctionRef<Value(Value)> add_up) {
  const double p = node.opset() < 2 ? node.get_float("p", 2) : node.get_int("p", 2);
  if (!(p > 0)) fail("attribute 'p' must be positive, but is {}", p);
  expect_float(node.input(0), "X");
  const Value x = widened(node.input(0));
  Value norm;
  if (p == 2) {
    norm = sqrt(add_up(x * x));
  } else {
    const Value powers = binary(BinaryFn::kPow, unary(UnaryFn::kAbs, x), p);
    norm = binary(BinaryFn::kPow, add_up(powers), 1 / p);
  }
  return cast(norm, node.input(0).dtype());
}

Values import_lp_pool(const NodeContext& node) {
  return {lp_norm(node, [&](Value x) { return pool(read_pool(node, x, Pool::Fn::kSum), x); })};
}

Values import_global_lp_pool(const NodeContext& node) {
  return {lp_norm(node, [](Value x) { return sum(x, spatial_axes(x)); })};
}

}  // namespace

Operators pooling_operators() {
  return {
      {"AveragePool", 1, import_average_pool},
      {"GlobalAveragePool", 1, import_global_pool<Reduce::Fn::kMean>},
      {"GlobalLpPool", 1, import_global_lp_pool},
      {"GlobalMaxPool", 1, import_global_pool<Reduce::Fn::kMax>},
      {"LpPool", 1, import_lp_pool},
      {"MaxPool", 1, import_max_pool},
      {"MaxUnpool", 9, import_max_unpool},
  };
}

}  // namespace kiln::frontend::onnx
