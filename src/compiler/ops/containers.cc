#include "compiler/ops/containers.h"

#include "compiler/ir/type_rules.h"
#include "compiler/ops/data_dependent_shapes.h"

namespace kiln {
namespace {

Type as_sequence(const Type& type) {
  if (type.kind != Kind::kSequence || type.optional) {
    fail("the operand must be a sequence of tensors, but is {}", type.text());
  }
  return type;
}

Type as_optional(const Type& type) {
  if (!type.optional) fail("the operand must be an optional, but is {}", type.text());
  return type;
}

void require_position(const TypeRules& rules, int index) {
  rules.require_dtype(index, DType::kInt64);
  rules.require_rank(index, 0);
}

Type with_item(Type sequence, const Type& item) {
  if (item.dtype != sequence.dtype) {
    fail("a sequence of {} cannot hold {}", dtype_name(sequence.dtype), item.text());
  }
  return covering(std::move(sequence), item);
}

/// Its shape has `Type::kVaries` where the container's does.
Type item_type(const Type& container) {
  if (is_vacant(container))
    fail("the {} holds no tensor", container.optional ? "optional" : "sequence");
  if (!container.ranked) fail("the tensors of {} differ in rank", container.text());
  return {container.dtype, container.shape};
}

DataDependentShapes shapes_of_one(Graph& graph, const Type& type) {
  const int first_symbol = graph.facts().symbol_count();
  return late_shapes({with_new_sizes(graph, type)}, first_symbol);
}

}  // namespace

Types infer(const MakeSequence& op, TypeRules& rules) {
  Type type = vacant({.dtype = op.dtype, .kind = Kind::kSequence});
  for (int i = 0; i < rules.input_count(); ++i) type = with_item(std::move(type), rules.input(i));
  return {type};
}

Types infer(const SequenceInsert& /*op*/, TypeRules& rules) {
  if (rules.has_input(2)) require_position(rules, 2);
  return {with_item(as_sequence(rules.any_input(0)), rules.input(1))};
}

Types infer(const SequenceErase& /*op*/, TypeRules& rules) {
  require_position(rules, 1);
  return {as_sequence(rules.any_input(0))};
}

Types infer(const SequenceAt& op, TypeRules& rules) {
  require_position(rules, 1);
  return {with_data_dependent_shape({as_sequence(rules.any_input(0)).dtype}, op.shapes, 0)};
}

Types infer(const SequenceLength& /*op*/, TypeRules& rules) {
  as_sequence(rules.any_input(0));
  return {{DType::kInt64}};
}

Types infer(const SplitToSequence& op, TypeRules& rules) {
  Type type = rules.input(0);
  const Dim length = type.dim(op.axis);
  type.kind = Kind::kSequence;
  type.shape[op.axis] = Type::kVaries;
  if (rules.has_input(1)) {
    rules.require_dtype(1, DType::kInt64);
    rules.require_rank(1, 1);
    KILN_ASSERT(!op.drop_axis);
    return {type};
  }
  rules.require_at_most(1, op.chunk, "the length of a piece must be at least 1, but is {b}");
  if (floor_div(length, op.chunk) * op.chunk == length) type.shape[op.axis] = op.chunk;
  if (op.drop_axis) type.shape.erase(type.shape.begin() + op.axis);
  return {type};
}

Types infer(const ConcatSequence& op, TypeRules& rules) {
  return {with_data_dependent_shape({as_sequence(rules.any_input(0)).dtype}, op.shapes, 0)};
}

Types infer(const MakeOptional& /*op*/, TypeRules& rules) {
  Type type = rules.any_input(0);
  type.optional = true;
  return {type};
}

Types infer(const MakeNone& op, TypeRules& /*rules*/) {
  return {vacant({.dtype = op.dtype, .kind = op.kind, .optional = true})};
}

Types infer(const HasValue& /*op*/, TypeRules& rules) {
  as_optional(rules.any_input(0));
  return {{DType::kBool}};
}

Types infer(const Unwrap& op, TypeRules& rules) {
  Type type = as_optional(rules.any_input(0));
  type.optional = false;
  return {op.is_tensor ? with_data_dependent_shape(type, op.shapes, 0) : type};
}

bool has_ranked_items(const Type& container) { return container.ranked || is_vacant(container); }

Value sequence_at(Value sequence, Value position) {
  Graph& graph = sequence.graph();
  const Type item = item_type(as_sequence(sequence.type()));
  return graph.add(SequenceAt{shapes_of_one(graph, item)}, {sequence, position});
}

Value concat_sequence(Value sequence, int64_t axis, bool new_axis) {
  Graph& graph = sequence.graph();
  Type type = item_type(as_sequence(sequence.type()));
  axis = normalize_axis(axis, type.rank() + (new_axis ? 1 : 0));
  if (new_axis) type.shape.insert(type.shape.begin() + axis, 1);
  type.shape[axis] = Type::kVaries;
  return graph.add(ConcatSequence{axis, new_axis, shapes_of_one(graph, type)}, {sequence});
}

Value make_optional(Value x) { return x.type().optional ? x : x.graph().add(MakeOptional{}, {x}); }

Value unwrap(Value x) {
  if (!x.type().optional) return x;
  if (const auto made = x.match<MakeOptional>()) return made->input(0);
  Graph& graph = x.graph();
  if (x.type().kind != Kind::kTensor) return graph.add(Unwrap{false}, {x});
  return graph.add(Unwrap{true, shapes_of_one(graph, item_type(x.type()))}, {x});
}

}  // namespace kiln
