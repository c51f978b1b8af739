#include "compiler/ops/sampling.h"

#include "compiler/frontend/expect.h"
#include "compiler/frontend/onnx/arguments.h"
#include "compiler/frontend/onnx/window_attributes.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/index.h"
#include "compiler/ops/linear.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/sizes.h"

namespace kiln::frontend::onnx {
namespace {

/// 0, 1, ..., count - 1 in the type of `like`, along one axis of a tensor of `rank` axes.
Value counter(Value like, const Dim& count, int axis, int rank) {
  return cast(positions_along(like.graph(), count, axis, rank), like.dtype());
}

Values import_grid_sample(const NodeContext& node) {
  using Border = SamplePoints::Border;
  const Value input = node.input(0);
  const bool align_corners = node.get_flag("align_corners");
  const SamplePoints op{
      node.get_choice<Interpolation>("mode", "linear",
                                     {{"nearest", Interpolation::kNearest},
                                      {"linear", Interpolation::kLinear},
                                      {"bilinear", Interpolation::kLinear},
                                      {"cubic", Interpolation::kCubic},
                                      {"bicubic", Interpolation::kCubic}}),
      node.get_choice<Border>(
          "padding_mode", "zeros",
          {{"zeros", Border::kZeros},
           {"border", Border::kClamp},
           {"reflection", align_corners ? Border::kMirrorAtCenter : Border::kMirrorAtEdge}})};
  const Dims image = spatial_shape(input);
  expect_float(node.input(1), "grid");
  expect_rank(node.input(1), input.rank(), "grid");
  const Value grid = widened(node.input(1));
  node.graph().require(Relation::kEqual, grid.dim(-1), std::ssize(image),
                       "the last size of 'grid' and the spatial rank");

  // The grid runs from -1 to 1 across the image.
  const Value lengths =
      cast(sizes_vector(node.graph(), {image.rbegin(), image.rend()}), grid.dtype());
  const Value shifted = flatten(grid, 1, grid.rank() - 1) + 1;
  const Value points = align_corners ? shifted / 2 * (lengths - 1) : (shifted * lengths - 1) / 2;
  const Value x = is_float(input.dtype()) ? widened(input) : cast(input, DType::kFloat64);
  const Value samples = node.graph().add(op, {x, cast(points, x.dtype())});

  Dims shape = {x.dim(0), x.dim(1)};
  for (int axis = 1; axis < grid.rank() - 1; ++axis) shape.push_back(grid.dim(axis));
  return {cast(reshape(samples, shape), input.dtype())};
}

Values import_affine_grid(const NodeContext& node) {
  expect_float(node.input(0), "theta");
  const Value theta = widened(node.input(0));
  const Dims size = read_sizes(node.input(1));
  if (size.size() != 4 && size.size() != 5) {
    fail("'size' must have 4 or 5 elements, but has {}", size.size());
  }
  const int rank = std::ssize(size) - 2;
  expect_shape(theta, {size[0], rank, rank + 1}, "theta");

  // The homogeneous coordinates of each pixel, from the last axis to the first.
  Dims column(size.begin() + 2, size.end());
  column.push_back(1);
  Values coordinates;
  for (int axis = rank - 1; axis >= 0; --axis) {
    const Value index = counter(theta, column[axis], axis, rank + 1);
    const auto number = [&](const Dim& value) {
      return cast(size_scalar(node.graph(), value), theta.dtype());
    };
    const Value fraction = node.get_flag("align_corners") ? index / number(max(column[axis] - 1, 1))
                                                          : (index + 0.5) / number(column[axis]);
    coordinates.push_back(expand(fraction * 2 - 1, column));
  }
  coordinates.push_back(filled(node.graph(), column, 1, theta.dtype()));

  const Value grid = matmul(flatten(concat(coordinates, -1), 0, rank), swap_axes(theta, 1, 2));
  Dims shape = column;
  shape.back() = rank;
  shape.insert(shape.begin(), theta.dim(0));
  return {cast(reshape(grid, shape), node.input(0).dtype())};
}

/// Where each tap reads at each position: [images, taps * positions, rank]. `offsets` holds
/// [images, taps, rank, positions].
Value deformed_points(const Window& window, const Dims& positions, const Dim& images,
                      Value offsets) {
  const int rank = window.rank();
  Dims shape = to_dims(window.size);
  shape.insert(shape.begin(), images);
  shape.push_back(rank);
  shape.insert(shape.end(), positions.begin(), positions.end());
  offsets = reshape(offsets, shape);

  const Dim count = product(to_dims(window.size)) * product(positions);
  Values coordinates;
  for (int axis = rank - 1; axis >= 0; --axis) {
    const Value tap = counter(offsets, window.size[axis], 1 + axis, offsets.rank());
    const Value position = counter(offsets, positions[axis], 2 + rank + axis, offsets.rank());
    const Value regular = tap * window.dilations[axis] + position * window.strides[axis] -
                          window.pads_before[axis].offset();
    coordinates.push_back(reshape(slice(offsets, 1 + rank, axis, 1) + regular, {images, count, 1}));
  }
  return concat(coordinates, -1);
}

Values import_deform_conv(const NodeContext& node) {
  Graph& graph = node.graph();
  const Value x = widened(node.input(0));
  const Value filter = widened(node.input(1));
  const Value bias = node.optional_input(3);
  const Value mask = node.optional_input(4);
  const Window window = read_explicit_window(node, read_window_size(node, x, filter));
  const int64_t groups = positive_attribute(node, "group", 1);
  const int64_t offset_groups = positive_attribute(node, "offset_group", 1);
  graph.require(Relation::kEqual, x.dim(1), filter.dim(1) * groups,
                "the channels of the input and of the filter");

  const Dims positions = window_positions(window, spatial_shape(x));
  const Dim taps = product(to_dims(window.size));
  const auto with_channels = [&](const Dim& channels) {
    Dims shape = {x.dim(0), channels};
    shape.insert(shape.end(), positions.begin(), positions.end());
    return shape;
  };
  expect_shape(node.input(2), with_channels(taps * offset_groups * window.rank()), "offset");
  expect_shape(mask, with_channels(taps * offset_groups), "mask");
  expect_shape(bias, {filter.dim(0)}, "B");

  // Each group of channels that shares offsets is sampled as an image of its own.
  Dims split = x.shape();
  split[0] = x.dim(0) * offset_groups;
  split[1] = exact_quotient(graph, x.dim(1), offset_groups, "the input's channels");
  const Value points = deformed_points(window, positions, split[0], widened(node.input(2)));
  Value patches = graph.add(SamplePoints{}, {reshape(x, split), points});
  if (mask) patches = patches * reshape(widened(mask), {split[0], 1, points.dim(1)});

  const Dim depth = filter.dim(1) * taps;
  const Dim group_outputs = exact_quotient(graph, filter.dim(0), groups, "the filter's outputs");
  Value y = matmul(reshape(filter, {groups, group_outputs, depth}),
                   reshape(patches, {x.dim(0), groups, depth, product(positions)}));
  y = reshape(y, with_channels(filter.dim(0)));
  if (bias) y = y + along_axis(widened(bias), 1, y.rank());
  return {cast(y, node.input(0).dtype())};
}

Values import_roi_align(const NodeContext& node) {
  const bool half_pixel = node.get_choice<bool>(
      "coordinate_transformation_mode", node.opset() < 16 ? "output_half_pixel" : "half_pixel",
      {{"half_pixel", true}, {"output_half_pixel", false}});
  const RoiPool op{
      .fn = node.get_choice<RoiPool::Fn>(
          "mode", "avg",
          {{"avg", RoiPool::Fn::kSampledAverage}, {"max", RoiPool::Fn::kSampledMax}}),
      .height = positive_attribute(node, "output_height", 1),
      .width = positive_attribute(node, "output_width", 1),
      // PyTorch writes -1 for the adaptive number.
      .samples = std::max<int64_t>(node.get_int("sampling_ratio", 0), 0),
      .at_least_one_pixel = !half_pixel,
  };
  expect_integer(node.input(2), "batch_indices");
  const Value boxes = widened(node.input(1)) * node.get_float("spatial_scale", 1);
  return {node.graph().add(
      op, {node.input(0), half_pixel ? boxes - 0.5 : boxes, cast(node.input(2), DType::kInt64)})};
}

Values import_max_roi_pool(const NodeContext& node) {
  if (node.get<Ints>("pooled_shape").empty()) fail("attribute 'pooled_shape' is empty");
  const Ints bins = read_per_axis(node, "pooled_shape", 2, 1);
  const Value rois = widened(node.input(1));
  expect_shape(rois, {rois.dim(0), 5}, "rois");
  const Value boxes = slice(rois, 1, 1, 4) * node.get_float("spatial_scale", 1);
  const Value indices = cast(squeeze(slice(rois, 1, 0, 1), {1}), DType::kInt64);
  const RoiPool op{RoiPool::Fn::kPixelMax, bins[0], bins[1]};
  return {node.graph().add(op, {node.input(0), boxes, indices})};
}

}  // namespace

Operators sampling_operators() {
  return {
      {"AffineGrid", 20, import_affine_grid},
      {"DeformConv", 19, import_deform_conv},
      {"GridSample", 16, import_grid_sample},
      {"GridSample", 1, import_grid_sample, kMicrosoftDomain},
      {"MaxRoiPool", 1, import_max_roi_pool},
      {"RoiAlign", 10, import_roi_align},
  };
}

}  // namespace kiln::frontend::onnx
