#include "compiler/frontend/onnx/operators/containers.h"

#include "common/base/convert.h"
#include "compiler/frontend/errors.h"
#include "compiler/frontend/onnx/inputs.h"
#include "compiler/frontend/onnx/scope.h"
#include "compiler/frontend/remedy.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/containers.h"
#include "compiler/ops/control_flow.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/sizes.h"

namespace kiln::frontend::onnx {
namespace {

/// A sequence is followed item by item up to this length, as each change lists them all again.
constexpr int64_t kMaxKnownItems = 256;

std::optional<int64_t> known_integer(Value scalar) {
  const std::optional<Dims> known = known_sizes(scalar);
  return known ? known->front().constant() : std::nullopt;
}

/// The items may belong to a graph around the region's.
const Values* known_items(Value sequence, const Region& region) {
  const auto made = region.source(sequence).match<MakeSequence>();
  return made ? &made->node.inputs() : nullptr;
}

/// If the sequence is the chunks of a tensor, which may belong to a graph around the region's.
std::optional<Match<SplitToSequence>> known_chunks(Value sequence, const Region& region) {
  auto split = region.source(sequence).match<SplitToSequence>();
  return split && !split->input(1) ? split : std::nullopt;
}

Values localized(Values values, Region& region) {
  for (Value& value : values) value = region.localize(value);
  return values;
}

Value with_known_rank(Value container, const Region& region) {
  if (has_ranked_items(container.type())) return container;
  const Needs needs{.shapes = remedy_for_value(container, region).needs.values};
  throw Refusal(fmt::format("the tensors in '{}' must have one known rank; for an input of the "
                            "model, pass --shape NAME=... (input_shapes in the API)",
                            container.name()),
                needs);
}

Value position_input(const NodeContext& node, int index) {
  return node.optional_input(index) ? as_index(node.input(index), "the position") : Value();
}

Value chunk_at(const SplitToSequence& op, Value x, const Dim& index) {
  const Dim start = index * op.chunk;
  const Value piece = slice(x, op.axis, start, min(op.chunk, x.dim(op.axis) - start));
  return op.drop_axis ? squeeze(piece, {op.axis}) : piece;
}

Values import_empty(const NodeContext& node) {
  return {node.graph().add(MakeSequence{node.find<DType>("dtype").value_or(DType::kFloat32)}, {})};
}

Values import_construct(const NodeContext& node) {
  return {node.graph().add(MakeSequence{node.input(0).dtype()}, node.inputs())};
}

Values import_insert(const NodeContext& node) {
  Region& region = node.scope().region();
  const Value sequence = node.input(0);
  const Value position = position_input(node, 2);
  const Values* known = known_items(sequence, region);
  if (!known || std::ssize(*known) >= kMaxKnownItems || (position && !known_integer(position))) {
    return {node.graph().add(SequenceInsert{}, {sequence, node.input(1), position})};
  }
  Values items = localized(*known, region);
  const int64_t length = std::ssize(items);
  const int64_t place = position ? *known_integer(position) : length;
  items.insert(items.begin() + checked_position(place, length, length + 1), node.input(1));
  return {node.graph().add(MakeSequence{sequence.dtype()}, items)};
}

Values import_erase(const NodeContext& node) {
  Region& region = node.scope().region();
  const Value sequence = node.input(0);
  Value position = position_input(node, 1);
  if (!position) position = scalar(node.graph(), -1, DType::kInt64);
  const Values* known = known_items(sequence, region);
  const std::optional<int64_t> place = known_integer(position);
  if (!known || std::ssize(*known) > kMaxKnownItems || !place) {
    return {node.graph().add(SequenceErase{}, {sequence, position})};
  }
  Values items = *known;
  items.erase(items.begin() + checked_position(*place, std::ssize(items), std::ssize(items)));
  return {node.graph().add(MakeSequence{sequence.dtype()}, localized(items, region))};
}

Values import_at(const NodeContext& node) {
  return {item_at(node.input(0), as_index(node.input(1), "the position"), node.scope().region())};
}

Values import_length(const NodeContext& node) {
  return {length_of(node.input(0), node.scope().region())};
}

/// The value of every element, if they are known to be one integer.
std::optional<int64_t> repeated_integer(Value x) {
  while (x.match<Expand>() || x.match<Tile>() || x.match<Reshape>()) x = x.node().input(0);
  if (!x.constant() || x.constant()->size() == 0) return std::nullopt;
  const auto [least, most] = std::ranges::minmax(to_vector<int64_t>(*x.constant()));
  return least == most ? std::optional(least) : std::nullopt;
}

Value split_by_lengths(Value x, int64_t axis, Value lengths) {
  Graph& graph = x.graph();
  if (!is_integer(lengths.dtype()) || lengths.rank() != 1) {
    fail("'split' must be an integer scalar or vector, but is {}", lengths.type().text());
  }
  if (!provably_at_most(lengths.dim(0), kMaxKnownItems) || !lengths.dim(0).is_constant()) {
    // Pieces of one length keep a static shape, as a loop over them may need.
    if (const std::optional<int64_t> chunk = repeated_integer(lengths); chunk > 0) {
      graph.require(Relation::kEqual, lengths.dim(0) * *chunk, x.dim(axis),
                    "the pieces' total and the axis's size");
      return graph.add(SplitToSequence{axis, *chunk}, {x});
    }
    return graph.add(SplitToSequence{axis}, {x, cast(lengths, DType::kInt64)});
  }
  const Dims sizes = read_sizes(lengths);
  Dim total = 0;
  for (const Dim& size : sizes) {
    graph.require(Relation::kAtMost, 0, size,
                  "the length of a piece cannot be negative, but is {b}");
    total = total + size;
  }
  graph.require(Relation::kEqual, total, x.dim(axis), "the pieces' total and the axis's size");
  Values pieces;
  Dim start = 0;
  for (const Dim& size : sizes) {
    pieces.push_back(slice(x, axis, start, size));
    start = start + size;
  }
  return graph.add(MakeSequence{x.dtype()}, pieces);
}

Values import_split_to_sequence(const NodeContext& node) {
  const Value x = node.input(0);
  const Value split = node.optional_input(1);
  const int64_t axis = normalize_axis(node.get_int("axis", 0), x.rank());
  const bool keeps_axis = node.get_flag("keepdims", true);
  if (split && split.rank() > 0) return {split_by_lengths(x, axis, split)};
  // ONNX ignores `keepdims` beside `split`. But PyTorch writes `unbind` as a split of 1 with
  // `keepdims` off, and ONNX Runtime then drops the axis.
  const Dim chunk = split ? read_sizes(split).front() : 1;
  const bool drops_axis = !keeps_axis && !provably_different(chunk, 1);
  if (drops_axis)
    node.graph().require(Relation::kEqual, chunk, 1,
                         "with keepdims=0 each piece must have the length 1, but it is {a}");
  return {node.graph().add(SplitToSequence{axis, drops_axis ? 1 : chunk, drops_axis}, {x})};
}

/// If the sequence is short, and its length is known.
std::optional<Values> all_items(Value sequence, Region& region) {
  if (const Values* known = known_items(sequence, region)) return localized(*known, region);
  const std::optional<int64_t> length = known_integer(length_of(sequence, region));
  if (!length || *length > kMaxKnownItems) return std::nullopt;
  Values items;
  for (int64_t i = 0; i < *length; ++i) {
    items.push_back(item_at(sequence, size_scalar(region.graph(), i), region));
  }
  return items;
}

Values import_concat_from_sequence(const NodeContext& node) {
  const auto axis = node.get<int64_t>("axis");
  const bool new_axis = node.get_flag("new_axis");
  std::optional<Values> items = all_items(node.input(0), node.scope().region());
  if (!items)
    return {concat_sequence(with_known_rank(node.input(0), node.scope().region()), axis, new_axis)};
  if (items->empty()) fail("the sequence is empty");
  for (Value& item : *items) {
    if (new_axis) item = unsqueeze(item, {axis});
  }
  return {concat(*items, axis)};
}

Values import_optional(const NodeContext& node) {
  if (const Value x = node.optional_input(0)) return {make_optional(x)};
  const AttributeProto* attribute = node.attribute("type");
  if (!attribute || !attribute->type) fail("it has neither an input nor a type");
  const Type type = declared_type(*attribute->type);
  if (type.kind != Kind::kTensor && type.kind != Kind::kSequence) {
    fail("its type must be a tensor or a sequence, but is {}", type.text());
  }
  return {node.graph().add(MakeNone{type.kind, type.dtype}, {})};
}

Values import_has_element(const NodeContext& node) {
  const auto answer = [&](bool truth) { return scalar(node.graph(), truth ? 1 : 0, DType::kBool); };
  const Value x = node.optional_input(0);
  if (!x) return {answer(false)};
  const Value source = node.scope().region().source(x);
  if (source.match<MakeNone>()) return {answer(false)};
  if (source.match<MakeOptional>() || !x.type().optional) return {answer(true)};
  return {node.graph().add(HasValue{}, {x})};
}

Values import_get_element(const NodeContext& node) {
  const Value x = node.input(0);
  return {unwrap(x.type().kind == Kind::kTensor ? with_known_rank(x, node.scope().region()) : x)};
}

}  // namespace

Value length_of(Value sequence, Region& region) {
  Graph& graph = region.graph();
  if (const Values* known = known_items(sequence, region))
    return size_scalar(graph, std::ssize(*known));
  if (const auto split = known_chunks(sequence, region)) {
    return size_scalar(graph, ceil_div(split->input(0).dim(split->op.axis), split->op.chunk));
  }
  return graph.add(SequenceLength{}, {sequence});
}

Value item_at(Value sequence, Value position, Region& region) {
  const std::optional<int64_t> place = known_integer(position);
  if (const Values* known = known_items(sequence, region); known && place) {
    const int64_t length = std::ssize(*known);
    return region.localize((*known)[checked_position(*place, length, length)]);
  }
  if (const auto split = known_chunks(sequence, region)) {
    const SplitToSequence& op = split->op;
    if (op.chunk == 1 && !place) {
      const Value item = gather(region.localize(split->input(0)), position, op.axis);
      return op.drop_axis ? item : unsqueeze(item, {op.axis});
    }
    if (place) {
      const Value x = region.localize(split->input(0));
      const Dim length = ceil_div(x.dim(op.axis), op.chunk);
      const Dim needed = *place < 0 ? -Dim(*place) : Dim(*place) + 1;
      region.graph().require(Relation::kAtMost, needed, length,
                             "the length that the position needs and the sequence's");
      return chunk_at(op, x, *place < 0 ? length + *place : Dim(*place));
    }
  }
  return sequence_at(with_known_rank(sequence, region), position);
}

Operators container_operators() {
  return {
      {"ConcatFromSequence", 11, import_concat_from_sequence},
      {"Optional", 15, import_optional},
      {"OptionalGetElement", 15, import_get_element},
      {"OptionalHasElement", 15, import_has_element},
      {"SequenceAt", 11, import_at},
      {"SequenceConstruct", 11, import_construct},
      {"SequenceEmpty", 11, import_empty},
      {"SequenceErase", 11, import_erase},
      {"SequenceInsert", 11, import_insert},
      {"SequenceLength", 11, import_length},
      {"SplitToSequence", 11, import_split_to_sequence},
  };
}

}  // namespace kiln::frontend::onnx
