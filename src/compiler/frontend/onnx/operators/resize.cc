#include <algorithm>
#include <numeric>

#include "compiler/frontend/expect.h"
#include "compiler/frontend/onnx/arguments.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/sampling.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/sizes.h"

namespace kiln::frontend::onnx {
namespace {

using Mapping = Resample::Mapping;
using Rounding = Resample::Rounding;

/// What happens to one axis. The values are `Resample`'s optional operands.
struct AxisChange {
  int64_t axis;
  Dim size;
  Value scale;
  Value crop_start;
  Value crop_end;
};

using AxisChanges = std::vector<AxisChange>;

/// One element of a vector, as a float64 scalar. Exporters often join constant scales for the batch
/// and the channels to computed ones, and those must stay constants.
Value element(Value vector, int64_t index) {
  while (const auto joined = vector.match<Concat>()) {
    const Value* part = joined->node.inputs().data();
    int64_t rest = index;
    while (part->dim(0).is_constant() && rest >= part->dim(0).offset())
      rest -= (part++)->dim(0).offset();
    if (!part->dim(0).is_constant()) break;
    vector = *part;
    index = rest;
  }
  return cast(reshape(slice(vector, 0, index, 1), {}), DType::kFloat64);
}

Value as_number(Graph& graph, const Dim& size, DType dtype) {
  return cast(size_scalar(graph, size), dtype);
}

/// floor(length * scale), in float32 like ONNX's shape inference.
Dim scaled_size(const Dim& length, Value scale) {
  if (const std::optional<double> factor = scalar_value(scale)) {
    if (!(*factor > 0 && *factor < kMaxSize)) {
      fail("a scale must be positive and below 2^48, but is {}", *factor);
    }
    // Whole numbers, halves, quarters and the like multiply exactly, and so stay symbolic.
    constexpr int64_t kDenominator = 64;
    const auto numerator = static_cast<int64_t>(*factor * kDenominator);
    if (numerator == *factor * kDenominator) {
      const int64_t common = std::gcd(numerator, kDenominator);
      return floor_div(length * (numerator / common), Dim(kDenominator / common));
    }
  }
  const Value size =
      as_number(scale.graph(), length, DType::kFloat32) * cast(scale, DType::kFloat32);
  return read_size(unary(UnaryFn::kFloor, size));
}

AxisChanges changes_from_scales(Value x, const Ints& axes, Value scales) {
  expect_shape(scales, {std::ssize(axes)}, "scales");
  AxisChanges changes;
  for (const int64_t axis : axes) {
    const Value scale = element(scales, std::ssize(changes));
    const Dim size = scaled_size(x.dim(axis), scale);
    const std::optional<double> factor = scalar_value(scale);
    const bool is_whole = factor && *factor == static_cast<int64_t>(*factor);
    changes.push_back({axis, size, is_whole ? Value() : scale});
  }
  return changes;
}

AxisChanges changes_from_sizes(const NodeContext& node, const Ints& axes, Value requested) {
  expect_shape(requested, {std::ssize(axes)}, "sizes");
  const Dims sizes = read_sizes(requested);
  AxisChanges changes;
  for (const int64_t axis : axes) changes.push_back({axis, sizes[changes.size()]});
  const auto choose = node.get_choice<std::optional<BinaryFn>>(
      "keep_aspect_ratio_policy", "stretch",
      {{"stretch", std::nullopt}, {"not_larger", BinaryFn::kMin}, {"not_smaller", BinaryFn::kMax}});
  if (!choose) return changes;

  const Value x = node.input(0);
  const auto number = [&](const Dim& size) { return as_number(x.graph(), size, DType::kFloat64); };
  Value scale;
  for (const AxisChange& change : changes) {
    const Value ratio = number(change.size) / number(x.dim(change.axis));
    scale = scale ? binary(*choose, scale, ratio) : ratio;
  }
  for (AxisChange& change : changes) {
    change.size = read_size(unary(UnaryFn::kFloor, scale * number(x.dim(change.axis)) + 0.5));
    change.scale = scale;
  }
  return changes;
}

bool changes_nothing(const AxisChange& change, Value x) {
  const auto is = [](Value operand, double value) {
    return !operand || scalar_value(operand) == value;
  };
  return change.size == x.dim(change.axis) && is(change.scale, 1) && is(change.crop_start, 0) &&
         is(change.crop_end, 1);
}

/// PyTorch and ONNX Runtime copy a tensor whose sizes all stay, even if its scales are not quite 1.
void ignore_scales_if_sizes_stay(Value x, AxisChanges& changes) {
  Dim is_same = 1;
  for (const AxisChange& change : changes) {
    const std::optional<double> factor = change.scale ? scalar_value(change.scale) : std::nullopt;
    // Only an empty axis keeps its size at these scales.
    if (change.crop_start || (factor && (*factor < 1 || *factor >= 2))) return;
    is_same = is_same * if_zero(change.size - x.dim(change.axis), 1, 0);
  }
  if (is_same == 0) return;
  for (AxisChange& change : changes) {
    if (!change.scale) continue;
    const Value stays = x.graph().add(Sizes{DType::kBool, {}, {is_same}}, {});
    change.scale = select(stays, scalar_like(change.scale, 1), change.scale);
  }
}

Value resize(Resample op, Value input, AxisChanges changes) {
  ignore_scales_if_sizes_stay(input, changes);
  std::erase_if(changes, [&](const AxisChange& change) { return changes_nothing(change, input); });
  if (changes.empty()) return input;

  // Outer axes move whole rows, which is fast. So they go where the tensor is largest: first if
  // they shrink, and last if they grow.
  const auto turn = [&](const AxisChange& change) {
    const bool shrinks = provably_at_most(change.size, input.dim(change.axis));
    return shrinks ? change.axis - kMaxRank : kMaxRank - change.axis;
  };
  std::sort(changes.begin(), changes.end(),
            [&](const AxisChange& a, const AxisChange& b) { return turn(a) < turn(b); });

  const DType dtype = input.dtype();
  const bool blends = op.interpolation != Interpolation::kNearest;
  const bool blends_integers = blends && is_integer(dtype);
  Value x = blends ? widened(input) : input;
  if (blends_integers) x = cast(x, bit_width(dtype) <= 16 ? DType::kFloat32 : DType::kFloat64);
  for (const AxisChange& change : changes) {
    op.axis = change.axis;
    op.size = change.size;
    Values operands = {x, change.scale, change.crop_start, change.crop_end};
    while (!operands.back()) operands.pop_back();
    x = input.graph().add(op, operands);
  }
  if (blends_integers) {
    const IntegerLimits limits = integer_limits(dtype);
    x = clamp(unary(UnaryFn::kRound, x), limits.min, limits.max);
  }
  return cast(x, dtype);
}

/// Also Resize at opset 10.
Values import_upsample(const NodeContext& node) {
  const Value x = node.input(0);
  Value scales;
  if (node.opset() >= 9) {
    scales = node.input(1);
  } else if (const auto height = node.find<float>("height_scale")) {
    const std::vector<float> values = {1, 1, *height, node.get<float>("width_scale")};
    scales = node.graph().add_constant(to_tensor(values));
  } else {
    scales = node.graph().add_constant(to_tensor(node.get<std::vector<float>>("scales")));
  }
  const Resample op{
      .interpolation = node.get_choice<Interpolation>("mode", "nearest",
                                                      {{"nearest", Interpolation::kNearest},
                                                       {"linear", Interpolation::kLinear},
                                                       {"bilinear", Interpolation::kLinear}}),
      .mapping = Mapping::kAsymmetric,
      .rounding = Rounding::kByScale,
  };
  return {resize(op, x, changes_from_scales(x, axis_range(0, x.rank()), scales))};
}

Resample read_resample(const NodeContext& node) {
  return {
      .interpolation = node.get_choice<Interpolation>("mode", "nearest",
                                                      {{"nearest", Interpolation::kNearest},
                                                       {"linear", Interpolation::kLinear},
                                                       {"cubic", Interpolation::kCubic}}),
      .mapping = node.get_choice<Mapping>("coordinate_transformation_mode", "half_pixel",
                                          {{"half_pixel", Mapping::kHalfPixel},
                                           {"half_pixel_symmetric", Mapping::kHalfPixelSymmetric},
                                           {"pytorch_half_pixel", Mapping::kPytorchHalfPixel},
                                           {"tf_half_pixel_for_nn", Mapping::kTfHalfPixel},
                                           {"align_corners", Mapping::kAlignCorners},
                                           {"asymmetric", Mapping::kAsymmetric},
                                           {"tf_crop_and_resize", Mapping::kCrop}}),
      .rounding = node.get_choice<Rounding>("nearest_mode", "round_prefer_floor",
                                            {{"round_prefer_floor", Rounding::kHalfDown},
                                             {"round_prefer_ceil", Rounding::kHalfUp},
                                             {"floor", Rounding::kDown},
                                             {"ceil", Rounding::kUp}}),
      .cubic_coefficient = node.get_float("cubic_coeff_a", -0.75F),
      .antialias = node.get_flag("antialias"),
      .exclude_outside = node.get_flag("exclude_outside"),
      .fill = node.get_float("extrapolation_value", 0),
  };
}

/// Opset 11 leaves an input out by passing an empty tensor.
Value nonempty_input(const NodeContext& node, int index) {
  const Value input = node.optional_input(index);
  return input && input.type().size() != Dim(0) ? input : Value();
}

Values import_resize(const NodeContext& node) {
  if (node.opset() < 11) return import_upsample(node);
  const Value x = node.input(0);
  const Resample op = read_resample(node);
  const Ints axes = distinct_axes(node.get_ints("axes", axis_range(0, x.rank())), x.rank());
  const Value scales = nonempty_input(node, 2);
  const Value sizes = nonempty_input(node, 3);
  if (!scales == !sizes) fail("exactly one of 'scales' and 'sizes' must be given");
  AxisChanges changes =
      scales ? changes_from_scales(x, axes, scales) : changes_from_sizes(node, axes, sizes);

  // Aligned corners span the rounded size, so only the width of a filter needs the scale.
  if (op.mapping == Mapping::kAlignCorners && !op.antialias) {
    for (AxisChange& change : changes) change.scale = {};
  }
  if (op.mapping == Mapping::kCrop) {
    const Value roi = node.input(1);
    const int64_t count = std::ssize(axes);
    expect_shape(roi, {2 * count}, "roi");
    for (int64_t i = 0; i < count; ++i) {
      changes[i].crop_start = element(roi, i);
      changes[i].crop_end = element(roi, count + i);
    }
  }
  return {resize(op, x, std::move(changes))};
}

}  // namespace

Operators resize_operators() {
  return {{"Resize", 10, import_resize}, {"Upsample", 1, import_upsample}};
}

}  // namespace kiln::frontend::onnx
