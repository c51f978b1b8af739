#include "compiler/frontend/onnx/operators/convolution.h"

#include "common/base/integer.h"
#include "compiler/frontend/expect.h"
#include "compiler/frontend/onnx/arguments.h"
#include "compiler/frontend/onnx/window_attributes.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/patches.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/sizes.h"
#include "compiler/ops/transposed_conv.h"
#include "compiler/ops/window.h"

namespace kiln::frontend::onnx {

Value read_convolution(const NodeContext& node) {
  const Value x = node.input(0);
  const Value filter = node.input(1);
  const Conv op = read_conv(node, x, filter);
  expect_shape(node.optional_input(2), {filter.dim(0)}, "B");
  return conv(op, x, filter, node.optional_input(2));
}

namespace {

Values import_conv(const NodeContext& node) { return {read_convolution(node)}; }

/// The spatial sizes that `output_shape` or `auto_pad` ask for, if either does.
std::optional<Dims> requested_size(const NodeContext& node, Value x, const Window& window) {
  const int rank = window.rank();
  if (const Ints shape = node.get_ints("output_shape"); !shape.empty()) {
    // Some exporters put the batch and the channels in front.
    const int count = std::ssize(shape) == rank + 2 ? rank + 2 : rank;
    return to_dims(IntsView(read_per_axis(node, "output_shape", count, 0)).last(rank));
  }
  const AutoPad mode = read_auto_pad(node);
  if (mode != AutoPad::kSameUpper && mode != AutoPad::kSameLower) return std::nullopt;
  Dims size = spatial_shape(x);
  for (int axis = 0; axis < rank; ++axis) size[axis] = size[axis] * window.strides[axis];
  return size;
}

Values import_conv_transpose(const NodeContext& node) {
  const Value x = node.input(0);
  const Value filter = node.input(1);
  const Value bias = node.optional_input(2);
  const int64_t groups = positive_attribute(node, "group", 1);
  Window window = read_explicit_window(node, read_window_size(node, x, filter));
  node.graph().require(Relation::kEqual, x.dim(1), filter.dim(0),
                       "the channels of the input and of the filter");
  exact_quotient(node.graph(), x.dim(1), groups, "the input's channels");
  expect_shape(bias, {filter.dim(1) * groups}, "B");

  const AutoPad mode = read_auto_pad(node);
  const Ints extra = read_per_axis(node, "output_padding", window.rank(), 0);
  const std::optional<Dims> requested = requested_size(node, x, window);
  for (int axis = 0; axis < window.rank(); ++axis) {
    Dim& before = window.pads_before[axis];
    Dim& after = window.pads_after[axis];
    if (requested) {
      const Dim full = (x.dim(2 + axis) - 1) * window.strides[axis] + window_span(window, axis);
      const Dim excess = full + extra[axis] - (*requested)[axis];
      // A result that is too short grows only at its end.
      const Dim total = max(excess, 0);
      const Dim half = floor_div(total, Dim(2));
      before = mode == AutoPad::kSameUpper ? half : total - half;
      after = excess - before;
    } else if (mode == AutoPad::kValid) {
      before = after = 0;
    }
    after = after - extra[axis];
  }
  return {transposed_conv(window, groups, x, filter, bias)};
}

Values import_col2im(const NodeContext& node) {
  const Value columns = node.input(0);
  expect_rank(columns, 3, "input");
  const Ints block = node.constant_ints(2);
  if (block.empty() || checked_element_count(block) == 0) {
    fail("'block_shape' must hold positive sizes, but is {}", shape_text(block));
  }
  expect_shape(node.input(1), {std::ssize(block)}, "image_shape");
  const AddPatches op{read_explicit_window(node, block), read_sizes(node.input(1))};

  const Dims positions = window_positions(op.window, op.image);
  node.graph().require(Relation::kEqual, columns.dim(2), product(positions),
                       "the number of columns and of blocks in the image");
  const Dim taps = product(block);
  Dims shape = {columns.dim(0), exact_quotient(node.graph(), columns.dim(1), taps, "the rows"),
                taps};
  shape.insert(shape.end(), positions.begin(), positions.end());
  return {node.graph().add(op, {reshape(columns, shape)})};
}

Values import_causal_conv_with_state(const NodeContext& node) {
  const Value x = node.input(0);
  const Value filter = node.input(1);
  const Value bias = node.optional_input(2);
  const Value past = node.optional_input(3);
  expect_rank(x, 3, "input");
  expect_rank(filter, 3, "weight");
  const std::optional<Ints> sizes = to_ints(filter.shape());
  if (!sizes || product(*sizes) == 0) {
    fail("'weight' must have fixed, positive sizes, but is {}", filter.type().text());
  }
  const int64_t channels = sizes->front();
  const int64_t taps = sizes->back();
  expect_shape(bias, {channels}, "bias");
  expect_shape(past, {x.dim(0), channels, taps - 1}, "past_state");
  const bool has_silu = node.get_choice<bool>("activation", "none",
                                              {{"none", false}, {"silu", true}, {"swish", true}});

  const Value history = past ? concat({past, x}, 2) : pad(x, {0, 0, taps - 1}, {0, 0, 0});
  const Conv op{.window = {{taps}, {1}, {1}, {0}, {0}}, .groups = channels};
  const Value y = conv(op, widened(history), widened(filter), bias ? widened(bias) : bias);
  return {cast(has_silu ? unary(UnaryFn::kSilu, y) : y, x.dtype()),
          slice(history, 2, x.dim(2), taps - 1)};
}

}  // namespace

Operators convolution_operators() {
  return {
      {"CausalConvWithState", 27, import_causal_conv_with_state},
      {"Col2Im", 18, import_col2im},
      {"Conv", 1, import_conv},
      {"ConvTranspose", 1, import_conv_transpose},
  };
}

}  // namespace kiln::frontend::onnx
