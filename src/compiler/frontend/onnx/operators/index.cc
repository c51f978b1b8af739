#include "compiler/ops/index.h"

#include <cstring>

#include "compiler/frontend/expect.h"
#include "compiler/frontend/onnx/arguments.h"
#include "compiler/frontend/onnx/scope.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/sizes.h"

namespace kiln::frontend::onnx {
namespace {

int64_t axis_of(const NodeContext& node, int64_t fallback) {
  return normalize_axis(node.get_int("axis", fallback), node.input(0).rank());
}

Value flattened(Value x) { return reshape(x, {x.type().size()}); }

/// Zero of any element type; for strings, the empty one.
Value zero_like(Value x) {
  Tensor zero(x.dtype(), {});
  if (x.dtype() != DType::kString) std::memset(zero.data(), 0, zero.byte_size());
  return x.graph().add_constant(zero);
}

Values import_gather_elements(const NodeContext& node) {
  return {gather_elements(node.input(0), node.input(1), axis_of(node, 0))};
}

Values import_gather_nd(const NodeContext& node) {
  return {
      node.graph().add(GatherNd{node.get_int("batch_dims", 0)}, {node.input(0), node.input(1)})};
}

Combine read_combine(const NodeContext& node) {
  return node.get_choice<Combine>("reduction", "none",
                                  {{"none", Combine::kReplace},
                                   {"add", Combine::kAdd},
                                   {"mul", Combine::kMul},
                                   {"max", Combine::kMax},
                                   {"min", Combine::kMin}});
}

Values scatter_operands(const NodeContext& node) {
  return {node.input(0), node.input(1), node.input(2)};
}

Values import_scatter_elements(const NodeContext& node) {
  return {node.graph().add(ScatterElements{axis_of(node, 0), read_combine(node)},
                           scatter_operands(node))};
}

Values import_scatter_nd(const NodeContext& node) {
  return {node.graph().add(ScatterNd{read_combine(node)}, scatter_operands(node))};
}

Values import_tensor_scatter(const NodeContext& node) {
  Graph& graph = node.graph();
  const Value cache = node.input(0);
  const Value update = node.input(1);
  const int64_t axis = axis_of(node, -2);
  const bool circular =
      node.get_choice<bool>("mode", "linear", {{"linear", false}, {"circular", true}});
  if (axis == 0) fail("the sequence axis cannot be the batch axis");
  expect_rank(update, cache.rank(), "update");
  if (DecodingStep* step = node.scope().model().step(); step && step->is_past(cache)) {
    if (circular || !node.optional_input(2))
      fail("a generator needs mode 'linear' and 'write_indices'");
    if (node.input(2) == step->positions()) step->note_static(cache);
    return {concat({cache, update}, axis)};
  }
  graph.require(Relation::kAtMost, update.dim(axis), cache.dim(axis),
                "the lengths of the update and of the cache");

  // Each slice of the update goes to its own coordinates, but for a shift along the sequence.
  Dims shape(update.shape().begin(), update.shape().begin() + axis + 1);
  shape.push_back(1);
  const int rank = static_cast<int>(shape.size());
  Values coordinates;
  for (int i = 0; i <= axis; ++i) {
    if (i < axis) graph.require(Relation::kEqual, shape[i], cache.dim(i), "the leading sizes");
    coordinates.push_back(positions_along(graph, shape[i], i, rank));
  }
  Value& position = coordinates.back();
  if (const Value starts = node.optional_input(2)) {
    expect_shape(starts, {shape[0]}, "write_indices");
    position = position + along_axis(starts, 0, rank);
  }
  if (circular) position = binary(BinaryFn::kMod, position, size_scalar(graph, cache.dim(axis)));
  for (Value& coordinate : coordinates) coordinate = expand(coordinate, shape);
  return {graph.add(ScatterNd{}, {cache, concat(coordinates, -1), update})};
}

Values import_non_zero(const NodeContext& node) {
  const Value x = node.input(0);
  return {non_zero(x.dtype() == DType::kString ? unary(UnaryFn::kNot, equal(x, zero_like(x))) : x)};
}

Values import_compress(const NodeContext& node) {
  const Value condition = node.input(1);
  expect_rank(condition, 1, "condition");
  const auto axis = node.find<int64_t>("axis");
  const Value x = axis ? node.input(0) : flattened(node.input(0));
  return {gather(x, flattened(non_zero(condition)), axis.value_or(0))};
}

template <bool kLargest>
Values import_arg_extreme(const NodeContext& node) {
  const ArgExtreme op{axis_of(node, 0), kLargest, node.get_flag("select_last_index")};
  const Value indices = node.graph().add(op, {node.input(0)});
  return {node.get_flag("keepdims", true) ? indices : squeeze(indices, {op.axis})};
}

Values import_hardmax(const NodeContext& node) {
  const Value input = node.input(0);
  // Before opset 13, it took `axis` and all that follow as one.
  const bool flattens = node.opset() < 13;
  const int64_t axis = axis_of(node, flattens ? 1 : -1);
  const Value x = flattens ? flatten(input, axis, input.rank()) : input;
  const Value is_winner = equal(node.graph().add(ArgExtreme{axis}, {x}),
                                positions_along(node.graph(), x.dim(axis), axis, x.rank()));
  return {reshape(cast(is_winner, x.dtype()), input.shape())};
}

Values import_top_k(const NodeContext& node) {
  const Value x = node.input(0);
  const Dim k = node.opset() < 10 ? node.get<int64_t>("k") : read_size(node.input(1));
  // Without `sorted`, any order will do, and so the sorted one does.
  const TopK op{axis_of(node, -1), k, node.get_flag("largest", true)};
  const Value indices = node.graph().add(op, {x});
  return {gather_elements(x, indices, op.axis), indices};
}

Values import_unique(const NodeContext& node) {
  const bool has_axis = node.find<int64_t>("axis").has_value();
  const Value x = has_axis ? node.input(0) : flattened(node.input(0));
  const int64_t axis = has_axis ? axis_of(node, 0) : 0;
  Ints axis_first = axis_range(0, x.rank());
  axis_first.erase(axis_first.begin() + axis);
  axis_first.insert(axis_first.begin(), axis);
  const Value rows = flatten(transpose(x, axis_first), 1, x.rank());

  const UniqueRows op{node.get_flag("sorted", true),
                      {{node.graph().new_size("the number of unique elements")}}};
  Values results = node.graph().add_all(op, {rows});
  results.insert(results.begin(), gather(x, results[0], axis));
  return results;
}

Values import_one_hot(const NodeContext& node) {
  Graph& graph = node.graph();
  Value indices = cast(node.input(0), DType::kInt64);
  const Dim depth = read_size(node.input(1));
  const Value values = node.input(2);
  expect_shape(values, {2}, "values");
  const int rank = indices.rank() + 1;
  const int64_t axis = normalize_axis(node.get_int("axis", -1), rank);
  if (node.opset() >= 11) {
    const Value from_end = less(indices, zero_like(indices));
    indices = select(from_end, indices + size_scalar(graph, depth), indices);
  }
  const Value is_hot = equal(unsqueeze(indices, {axis}), positions_along(graph, depth, axis, rank));
  return {select(is_hot, slice(values, 0, 1, 1), slice(values, 0, 0, 1))};
}

/// For the matrices in the last two axes of `x`: the column in which diagonal `k` crosses each row,
/// and the number of each column.
std::pair<Value, Value> diagonal_and_columns(Value x, const Dim& k) {
  Graph& graph = x.graph();
  return {positions_along(graph, x.dim(-2), 0, 2) + size_scalar(graph, k), iota(graph, x.dim(-1))};
}

Values import_eye_like(const NodeContext& node) {
  const Value x = node.input(0);
  expect_rank(x, 2, "input");
  const auto [diagonal, columns] =
      diagonal_and_columns(x, clamp(node.get_int("k", 0), -kMaxSize, kMaxSize));
  return {cast(equal(diagonal, columns), node.find<DType>("dtype").value_or(x.dtype()))};
}

Values import_trilu(const NodeContext& node) {
  const Value x = node.input(0);
  const Value k = node.optional_input(1);
  const auto [diagonal, columns] = diagonal_and_columns(x, k ? read_size(k) : 0);
  const Value is_kept =
      node.get_flag("upper", true) ? less_equal(diagonal, columns) : less_equal(columns, diagonal);
  return {select(is_kept, x, zero_like(x))};
}

Values import_reverse_sequence(const NodeContext& node) {
  const int64_t batch_axis = node.get_int("batch_axis", 1);
  const int64_t time_axis = node.get_int("time_axis", 0);
  if ((batch_axis != 0 || time_axis != 1) && (batch_axis != 1 || time_axis != 0)) {
    fail("batch_axis and time_axis are {} and {}, but one must be 0 and the other 1", batch_axis,
         time_axis);
  }
  const Value x = swap_axes(node.input(0), 0, batch_axis);
  expect_shape(node.input(1), {x.dim(0)}, "sequence_lens");
  const Value lengths = along_axis(node.input(1), 0, 3);
  const Value time = positions_along(node.graph(), x.dim(1), 1, 3);
  const Value sources = select(less(time, lengths), lengths - 1 - time, time);
  return {swap_axes(node.graph().add(GatherNd{1}, {x, sources}), 0, batch_axis)};
}

}  // namespace

Operators index_operators() {
  return {
      {"ArgMax", 1, import_arg_extreme<true>},
      {"ArgMin", 1, import_arg_extreme<false>},
      {"Compress", 9, import_compress},
      {"EyeLike", 9, import_eye_like},
      {"GatherElements", 11, import_gather_elements},
      {"GatherND", 11, import_gather_nd},
      {"Hardmax", 1, import_hardmax},
      {"NonZero", 9, import_non_zero},
      {"OneHot", 9, import_one_hot},
      {"ReverseSequence", 10, import_reverse_sequence},
      {"Scatter", 9, import_scatter_elements},
      {"ScatterElements", 11, import_scatter_elements},
      {"ScatterND", 11, import_scatter_nd},
      {"TensorScatter", 24, import_tensor_scatter},
      {"TopK", 1, import_top_k},
      {"Trilu", 14, import_trilu},
      {"Trilu", 1, import_trilu, kMicrosoftDomain},
      {"Unique", 11, import_unique},
  };
}

}  // namespace kiln::frontend::onnx
