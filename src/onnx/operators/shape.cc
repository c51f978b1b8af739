#include "ops/shape.h"

#include <algorithm>

#include "onnx/arguments.h"
#include "onnx/expect.h"
#include "ops/constants.h"
#include "ops/elementwise.h"
#include "ops/sizes.h"

// Operators that tell, change or fill a shape.

namespace kiln::onnx {
namespace {

Values import_shape(const NodeContext& node) {
  const Dims shape = node.input(0).shape();
  const int64_t rank = std::ssize(shape);
  const auto position = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = position(node.get_int("start", 0));
  const int64_t end = std::max(start, position(node.get_int("end", rank)));
  return {sizes_vector(node.graph(), Dims(shape.begin() + start, shape.begin() + end))};
}

Values import_size(const NodeContext& node) {
  return {size_scalar(node.graph(), node.input(0).type().size())};
}

/// Whether a size that was computed from others may choose -1, as a Where can.
bool may_choose_inference(const Dim& size) { return size.offset() == 0 && size.range().min == -1; }

/// Reshape's codes are 0 to copy a size and -1 to infer one. Arithmetic on other sizes is taken to
/// give neither, so that it keeps its form.
Values import_reshape(const NodeContext& node) {
  const Value x = node.input(0);
  Dims shape = get_sizes(node, {"shape", 1, 5});
  const bool is_computed = node.opset() < 5 || known_sizes(node.input(1));
  const bool zero_copies = !node.get_flag("allowzero");

  Dims codes(shape.size(), 0);
  Dim inferred_count = 0;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    Dim& size = shape[axis];
    const bool may_be_code = is_computed ? may_choose_inference(size) : size.range().min < 0;
    if (!size.is_constant() && !may_be_code) continue;
    codes[axis] = size;
    node.graph().require(Relation::kAtMost, -1, size, "the lowest valid size and a new size");
    if (zero_copies && axis < x.rank()) {
      size = if_zero(size, x.dim(axis), size);
    } else if (zero_copies && size == 0) {
      fail("size {} is 0, which copies the input's, but the input is {}", axis, x.type().text());
    }
    size = if_negative(codes[axis], 1, size);
    inferred_count = inferred_count + if_negative(codes[axis], 1, 0);
  }
  node.graph().require(Relation::kAtMost, inferred_count, 1,
                       "the number of sizes that are -1 and its limit");

  const Dim inferred = floor_div(x.type().size(), product(shape));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    shape[axis] = if_negative(codes[axis], inferred, shape[axis]);
  }
  return {reshape(x, shape)};
}

Values import_flatten(const NodeContext& node) {
  const Value x = node.input(0);
  int64_t axis = node.get_int("axis", 1);
  if (axis != x.rank()) axis = normalize_axis(axis, x.rank());
  const std::span<const Dim> shape = x.shape();
  return {reshape(x, {product(shape.first(axis)), product(shape.subspan(axis))})};
}

/// Ranks are static, so an axis whose size only a run can tell must stay, unless it cannot exceed
/// 1, as that of x[-1:].
Ints axes_of_size_one(Value x) {
  Ints axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim size = x.dim(axis);
    if (size.range().max == 1) {
      axes.push_back(axis);
    } else if (!provably_different(size, 1)) {
      x.graph().require(Relation::kAtMost, 2, if_zero(size, 2, size),
                        "with no axes named, a size of 1 must be fixed when compiling: the least "
                        "size that stays and a variable size");
    }
  }
  return axes;
}

Values import_squeeze(const NodeContext& node) {
  const Value x = node.input(0);
  const auto axes = find_ints(node, {"axes", 1, 13});
  const bool squeezes_all = !axes || (axes->empty() && node.opset() < 13);
  return {squeeze(x, squeezes_all ? axes_of_size_one(x) : *axes)};
}

Values import_unsqueeze(const NodeContext& node) {
  const auto axes = find_ints(node, {"axes", 1, 13});
  if (!axes) fail("'axes' is missing");
  return {unsqueeze(node.input(0), *axes)};
}

Values import_transpose(const NodeContext& node) {
  const Value x = node.input(0);
  Ints reversed = axis_range(0, x.rank());
  std::ranges::reverse(reversed);
  return {transpose(x, node.get_ints("perm", reversed))};
}

Values import_expand(const NodeContext& node) {
  const Value x = node.input(0);
  const Dims shape = read_sizes(node.input(1));
  return {expand(x, node.graph().broadcast(x.shape(), shape))};
}

Values import_tile(const NodeContext& node) {
  const Value x = node.input(0);
  if (node.opset() >= 6) return {tile(x, get_sizes(node, {"repeats", 1, 6}, x.rank()))};
  Dims repeats(x.rank(), 1);
  repeats[normalize_axis(node.constant_int(2), x.rank())] = read_size(node.input(1));
  return {tile(x, repeats)};
}

Values import_concat(const NodeContext& node) {
  const int64_t axis = node.opset() < 4 ? node.get_int("axis", 1) : node.get<int64_t>("axis");
  return {concat(node.inputs(), axis)};
}

Values import_constant_of_shape(const NodeContext& node) {
  const Dims shape = read_sizes(node.input(0));
  const auto value = node.find<Tensor>("value");
  if (!value) return {filled(node.graph(), shape, 0, DType::kFloat32)};
  if (value->size() != 1) fail("attribute 'value' has {} elements, not one", value->size());
  return {expand(node.graph().add_constant(value->reshaped({})), shape)};
}

/// The value of a scalar, if it is a size or a whole constant, perhaps converted to a float.
std::optional<Dim> whole_number(Value x) {
  // Every whole number up to here is a float32.
  constexpr double kExactLimit = 1 << 24;
  if (const auto value = scalar_value(x)) {
    if (!(*value >= -kExactLimit && *value <= kExactLimit)) return std::nullopt;
    const auto whole = static_cast<int64_t>(*value);
    return static_cast<double>(whole) == *value ? std::optional(Dim(whole)) : std::nullopt;
  }
  const auto conversion = x.match<Cast>();
  if (conversion && is_float(x.dtype()) && bit_width(x.dtype()) >= 32) x = conversion->input(0);
  const auto sizes = known_sizes(x);
  return sizes ? std::optional(sizes->at(0)) : std::nullopt;
}

Dim range_length(Value start, Value limit, Value delta) {
  const auto first = whole_number(start);
  const auto end = whole_number(limit);
  const auto step = whole_number(delta);
  if (first && end && step) return max(ceil_div(*end - *first, *step), 0);

  const Value distance = limit - start;
  if (is_float(start.dtype())) return max(read_size(unary(UnaryFn::kCeil, distance / delta)), 0);
  if (step == Dim(1)) return max(read_size(distance), 0);
  return max(read_size((distance + binary(BinaryFn::kMod, -distance, delta)) / delta), 0);
}

Values import_range(const NodeContext& node) {
  const DType dtype = node.input(0).dtype();
  DType working = is_float(dtype) ? dtype : DType::kInt64;
  if (bit_width(working) < 32) working = node.find<DType>("stash_type").value_or(DType::kFloat32);
  const auto operand = [&](int index) { return cast(reshape(node.input(index), {}), working); };
  const Value start = operand(0);
  const Value limit = operand(1);
  const Value delta = operand(2);
  if (scalar_value(delta) == 0) fail("delta is 0");

  Value steps = cast(iota(node.graph(), range_length(start, limit, delta)), working);
  if (scalar_value(delta) != 1) steps = steps * delta;
  return {cast(scalar_value(start) == 0 ? steps : steps + start, dtype)};
}

/// The sizes of an image, [batch, channels, height, width], and the side of its blocks.
struct Blocks {
  Dim batch, channels, height, width, side;
  /// Whether the channel is the major index within the depth, or else the place in the block.
  bool channel_major;
};

Blocks read_blocks(const NodeContext& node) {
  const Value x = node.input(0);
  expect_rank(x, 4, "input");
  const int64_t side = positive_attribute(node, "blocksize");
  const bool channel_major = node.get_choice<bool>("mode", "DCR", {{"DCR", false}, {"CRD", true}});
  return {x.dim(0), x.dim(1), x.dim(2), x.dim(3), side, channel_major};
}

Values import_depth_to_space(const NodeContext& node) {
  const auto [n, depth, h, w, side, channel_major] = read_blocks(node);
  const Value x = node.input(0);
  const Dim c = exact_quotient(node.graph(), depth, side * side, "the depth");
  const Value moved = channel_major
                          ? transpose(reshape(x, {n, c, side, side, h, w}), {0, 1, 4, 2, 5, 3})
                          : transpose(reshape(x, {n, side, side, c, h, w}), {0, 3, 4, 1, 5, 2});
  return {reshape(moved, {n, c, h * side, w * side})};
}

Values import_space_to_depth(const NodeContext& node) {
  const auto [n, c, height, width, side, channel_major] = read_blocks(node);
  const Dim h = exact_quotient(node.graph(), height, side, "the height");
  const Dim w = exact_quotient(node.graph(), width, side, "the width");
  const Value moved = transpose(reshape(node.input(0), {n, c, h, side, w, side}),
                                channel_major ? Ints{0, 1, 3, 5, 2, 4} : Ints{0, 3, 5, 1, 2, 4});
  return {reshape(moved, {n, c * side * side, h, w})};
}

}  // namespace

Operators shape_operators() {
  return {
      {"Concat", 1, import_concat},
      {"ConstantOfShape", 9, import_constant_of_shape},
      {"DepthToSpace", 1, import_depth_to_space},
      {"Expand", 8, import_expand},
      {"Flatten", 1, import_flatten},
      {"Range", 11, import_range},
      {"Reshape", 1, import_reshape},
      {"Shape", 1, import_shape},
      {"Size", 1, import_size},
      {"SpaceToDepth", 1, import_space_to_depth},
      {"Squeeze", 1, import_squeeze},
      {"Tile", 1, import_tile},
      {"Transpose", 1, import_transpose},
      {"Unsqueeze", 1, import_unsqueeze},
  };
}

}  // namespace kiln::onnx
