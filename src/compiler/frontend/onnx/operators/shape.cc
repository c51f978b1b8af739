#include "compiler/ops/shape.h"

#include <algorithm>

#include "compiler/frontend/expect.h"
#include "compiler/frontend/onnx/arguments.h"
#include "compiler/frontend/onnx/scope.h"
#include "compiler/ir/structure.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/sizes.h"

// Operators that tell, change or fill a shape.

namespace kiln::frontend::onnx {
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

/// The operand whose other sizes the result takes: one that cannot be empty, or else the last that
/// is not an input of the model, since an input that is joined to something is usually a cache.
Value leading_part(const Values& parts, int64_t axis, const Region& region) {
  const auto weight = [&](Value part) {
    return part.type().size() == 0               ? 0
           : provably_at_most(1, part.dim(axis)) ? 3
           : region.source(part).match<Input>()  ? 1
                                                 : 2;
  };
  return *std::ranges::max_element(parts.rbegin(), parts.rend(), {}, weight);
}

/// ONNX wants all sizes but one to agree. PyTorch and ONNX Runtime let an empty operand differ,
/// as the first step's cache does that was made for another batch size.
Value fitted_to(Value leader, Value part, int64_t axis, bool is_cache) {
  Graph& graph = part.graph();
  const Dim length = part.dim(axis);
  Dims shape = leader.shape();
  shape[axis] = length;
  if (length == 0) return reshape(part, shape);
  if (provably_at_most(1, length)) return part;
  for (int i = 0; i < part.rank(); ++i) {
    const std::string what = fmt::format("the sizes of axis {}", i);
    const auto unless_empty = [&](const Dim& size) { return if_zero(size, shape[i], part.dim(i)); };
    if (i == axis || part.dim(i) == shape[i]) continue;
    graph.require(Relation::kEqual, shape[i], unless_empty(min(length, leader.dim(axis))), what);
    graph.assume(Relation::kEqual, shape[i], is_cache ? unless_empty(length) : part.dim(i), what);
  }
  return is_cache ? reshape(part, shape) : part;
}

Values import_concat(const NodeContext& node) {
  const int64_t written = node.opset() < 4 ? node.get_int("axis", 1) : node.get<int64_t>("axis");
  const Region& region = node.scope().region();
  Values parts = node.inputs();
  // PyTorch's `torch.tensor([])` joins a tensor of any rank.
  const int rank = std::ranges::max(parts, {}, &Value::rank).rank();
  std::erase_if(parts, [&](Value part) { return rank > 1 && part.shape() == Dims{0}; });
  if (std::ranges::any_of(parts, [&](Value part) { return part.rank() != rank; })) {
    return {concat(parts, written)};
  }
  const int64_t axis = normalize_axis(written, rank);
  const Value leader = leading_part(parts, axis, region);
  for (Value& part : parts) {
    part = fitted_to(leader, part, axis, region.source(part).match<Input>().has_value());
  }
  return {concat(parts, axis)};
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

  if (is_float(start.dtype())) {
    // In float32, the quotient can round down to a whole number, and lose the last element.
    const auto wide = [](Value x) { return cast(x, DType::kFloat64); };
    return max(read_size(unary(UnaryFn::kCeil, (wide(limit) - wide(start)) / wide(delta))), 0);
  }
  const Value distance = limit - start;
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
      {"Range", 11, import_range},
      {"Shape", 1, import_shape},
      {"Size", 1, import_size},
      {"SpaceToDepth", 1, import_space_to_depth},
      {"Tile", 1, import_tile},
      {"Transpose", 1, import_transpose},
  };
}

}  // namespace kiln::frontend::onnx
