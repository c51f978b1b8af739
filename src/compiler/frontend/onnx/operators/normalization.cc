#include "compiler/frontend/expect.h"
#include "compiler/frontend/onnx/arguments.h"
#include "compiler/frontend/onnx/window_attributes.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/normalize.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/window.h"

// Statistics are computed in float32, or in float64 for such inputs, whatever `stash_type` allows.

namespace kiln::frontend::onnx {
namespace {

float read_epsilon(const NodeContext& node) { return node.get_float("epsilon", 1e-5F); }

Value float_input(const NodeContext& node) {
  expect_float(node.input(0), "X");
  return node.input(0);
}

struct Moments {
  Value mean;
  Value centered;
  Value variance;
};

Moments moments(Value x, const Ints& axes) {
  const Value average = mean(x, axes);
  const Value centered = x - average;
  return {average, centered, mean(centered * centered, axes)};
}

template <bool is_log>
Values import_softmax(const NodeContext& node) {
  const Value x = node.input(0);
  if (node.opset() >= 13) return {softmax(x, node.get_int("axis", -1), is_log)};
  // Earlier opsets see a matrix, whose rows are all the axes from `axis` on.
  const int64_t axis = node.get_int("axis", 1);
  const Value rows = axis == x.rank() ? unsqueeze(x, {axis})
                                      : flatten(x, normalize_axis(axis, x.rank()), x.rank());
  return {reshape(softmax(rows, -1, is_log), x.shape())};
}

bool is_training(const NodeContext& node) {
  if (node.opset() >= 14) return node.get_flag("training_mode");
  if (node.opset() < 7) return !node.get_flag("is_test");
  return node.has_output(1) || node.has_output(2) || node.has_output(3) || node.has_output(4);
}

Values import_batch_normalization(const NodeContext& node) {
  const Value input = float_input(node);
  const Value x = input.rank() == 1 ? unsqueeze(input, {1}) : input;
  const bool is_spatial = node.opset() >= 9 || node.get_flag("spatial", true);
  const Dims& shape = x.shape();
  Dims parameter_shape = {x.dim(1)};
  if (!is_spatial && node.input(1).rank() > 1) {
    parameter_shape.assign(shape.begin() + 1, shape.end());
  }
  const DType wide = x.dtype() == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
  const auto parameter = [&](int index, std::string_view name) {
    expect_shape(node.input(index), parameter_shape, name);
    const Value values = cast(node.input(index), wide);
    return values.rank() == 1 ? along_axis(values, 1, x.rank()) : values;
  };
  const Value gain = parameter(1, "scale");
  const Value bias = parameter(2, "B");
  const Value old_mean = parameter(3, "input_mean");
  const Value old_variance = parameter(4, "input_var");

  if (!is_training(node)) {
    const Value scale = gain / sqrt(old_variance + read_epsilon(node));
    if (x.dtype() == wide) return {reshape(x * scale + (bias - old_mean * scale), input.shape())};
    // In half precision, that one shift could overflow, or round off more than the result holds.
    const auto half = [&](Value value) { return cast(value, x.dtype()); };
    return {reshape((x - half(old_mean)) * half(scale) + half(bias), input.shape())};
  }

  Ints axes = is_spatial ? axis_range(2, x.rank()) : Ints();
  axes.push_back(0);
  const Moments batch = moments(widened(x), axes);
  const Value y = batch.centered * (gain / sqrt(batch.variance + read_epsilon(node))) + bias;
  Values results = {reshape(cast(y, x.dtype()), input.shape())};
  const double momentum = node.get_float("momentum", 0.9F);
  for (const Value statistic :
       {old_mean * momentum + batch.mean * (1 - momentum),
        old_variance * momentum + batch.variance * (1 - momentum), batch.mean, batch.variance}) {
    if (std::ssize(results) == node.output_count()) break;
    results.push_back(cast(reshape(statistic, parameter_shape), node.input(3).dtype()));
  }
  return results;
}

Values import_instance_normalization(const NodeContext& node) {
  const InstanceNorm op{.epsilon = read_epsilon(node)};
  return {node.graph().add(op, {node.input(0), node.input(1), node.input(2)})};
}

/// The axes from attribute `axis` to the last.
Ints trailing_axes(const NodeContext& node) {
  const int rank = node.input(0).rank();
  return axis_range(normalize_axis(node.get_int("axis", -1), rank), rank);
}

/// Normalizes input 0 over `trailing_axes`. The result has the type of the gain, input 1.
Value normalize_trailing(const NodeContext& node, bool center, Value bias) {
  const Value gain = node.input(1);
  expect_float(gain, "Scale");
  const Value input = float_input(node);
  const Value x = gain.dtype() == input.dtype() ? input : widened(input);
  const Dims& shape = x.shape();
  expect_broadcasts_to(gain, shape, "Scale");
  expect_broadcasts_to(bias, shape, "B");

  const int64_t axis = trailing_axes(node).front();
  const LayerNorm op{read_epsilon(node), center};
  const Value rows = flatten(x, axis, x.rank());
  const Dims row_shape(shape.begin() + axis, shape.end());
  const auto is_same_for_all_rows = [&](Value v) { return !v || v.rank() <= x.rank() - axis; };
  if (is_same_for_all_rows(gain) && is_same_for_all_rows(bias)) {
    const auto as_row = [&](Value v) {
      return v ? reshape(expand(cast(v, x.dtype()), row_shape), {rows.dim(-1)}) : v;
    };
    return cast(reshape(layer_norm(op, rows, as_row(gain), as_row(bias)), shape), gain.dtype());
  }
  const Value y = cast(reshape(layer_norm(op, rows, {}, {}), shape), gain.dtype()) * gain;
  return bias ? y + bias : y;
}

Value as_stash_type(const NodeContext& node, Value statistic) {
  return cast(statistic, node.find<DType>("stash_type").value_or(DType::kFloat32));
}

Values import_layer_normalization(const NodeContext& node) {
  const Value y = normalize_trailing(node, true, node.optional_input(2));
  if (!node.has_output(1) && !node.has_output(2)) return {y};
  const Moments rows = moments(widened(node.input(0)), trailing_axes(node));
  return {y, as_stash_type(node, rows.mean),
          as_stash_type(node, 1 / sqrt(rows.variance + read_epsilon(node)))};
}

/// Also SimplifiedLayerNormalization, which has the second output.
Values import_rms_normalization(const NodeContext& node) {
  const Value y = normalize_trailing(node, false, {});
  if (!node.has_output(1)) return {y};
  const Value x = widened(node.input(0));
  return {y, as_stash_type(node, 1 / sqrt(mean(x * x, trailing_axes(node)) + read_epsilon(node)))};
}

Values import_group_normalization(const NodeContext& node) {
  const Value x = float_input(node);
  const int64_t groups = positive_attribute(node, "num_groups");
  const Dim group_size = exact_quotient(node.graph(), x.dim(1), groups, "the channels");
  const Dim pixels = product(std::span(x.shape()).subspan(2));
  const Value rows = reshape(widened(x), {x.dim(0), groups, group_size * pixels});
  const Value normal = layer_norm({.epsilon = read_epsilon(node)}, rows, {}, {});

  // Before opset 21 the gain and the bias are for each group, not for each channel.
  const Value y = node.opset() < 21 ? normal : reshape(normal, x.shape());
  const auto parameter = [&](int index, std::string_view name) {
    expect_shape(node.input(index), {y.dim(1)}, name);
    return along_axis(widened(node.input(index)), 1, y.rank());
  };
  const Value scaled = y * parameter(1, "scale");
  return {cast(reshape(scaled + parameter(2, "bias"), x.shape()), x.dtype())};
}

Values import_mean_variance_normalization(const NodeContext& node) {
  const Value x = float_input(node);
  Ints axes = node.get_ints("axes", {0, 2, 3});
  if (axes.empty()) axes = axis_range(0, x.rank());
  constexpr double kEpsilon = 1e-9;  // From the operator's defining function.
  const Moments all = moments(widened(x), axes);
  return {cast(all.centered / (sqrt(all.variance) + kEpsilon), x.dtype())};
}

Values import_lp_normalization(const NodeContext& node) {
  const Value x = widened(float_input(node));
  const int64_t p = node.get_int("p", 2);
  if (p != 1 && p != 2) fail("attribute 'p' must be 1 or 2, but is {}", p);
  const Ints axes = {node.get_int("axis", -1)};
  const Value norm = p == 1 ? sum(unary(UnaryFn::kAbs, x), axes) : sqrt(sum(x * x, axes));
  const Value divisor = select(equal(norm, scalar_like(x, 0)), scalar_like(x, 1), norm);
  return {cast(x / divisor, node.input(0).dtype())};
}

Values import_lrn(const NodeContext& node) {
  const Value x = widened(float_input(node));
  const int64_t size = positive_attribute(node, "size");
  // The window slides down the channels, as if they were the rows of an image.
  const Dims image = {x.dim(0), 1, x.dim(1), product(spatial_shape(x))};
  const Window window{{size, 1}, {1, 1}, {1, 1}, {(size - 1) / 2, 0}, {size / 2, 0}};
  const Value squares = reshape(pool({Pool::Fn::kSum, window}, reshape(x * x, image)), x.shape());
  const double alpha = node.get_float("alpha", 1e-4F);
  const Value base = squares * (alpha / size) + node.get_float("bias", 1);
  const Value y = x / binary(BinaryFn::kPow, base, node.get_float("beta", 0.75F));
  return {cast(y, node.input(0).dtype())};
}

}  // namespace

Operators normalization_operators() {
  return {
      {"BatchNormalization", 1, import_batch_normalization},
      {"GroupNormalization", 18, import_group_normalization},
      {"InstanceNormalization", 1, import_instance_normalization},
      {"LRN", 1, import_lrn},
      {"LogSoftmax", 1, import_softmax<true>},
      {"LpNormalization", 1, import_lp_normalization},
      {"MeanVarianceNormalization", 9, import_mean_variance_normalization},
      {"RMSNormalization", 23, import_rms_normalization},
      {"Softmax", 1, import_softmax<false>},
      // ONNX Runtime's tools write these two into the default domain, at any opset.
      {"LayerNormalization", 1, import_layer_normalization},
      {"SimplifiedLayerNormalization", 1, import_rms_normalization},
  };
}

}  // namespace kiln::frontend::onnx
