#include "compiler/ops/recurrent.h"

#include "compiler/ir/type_rules.h"

namespace kiln {
namespace {

void require_operand_shape(TypeRules& rules, int index, const Dims& shape, std::string_view name) {
  rules.require_rank(index, std::ssize(shape));
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    rules.require_equal(rules.input(index).dim(axis), shape[axis],
                        fmt::format("axis {} of {} and the expected size", axis, name));
  }
}

/// For an operand of the same element type as the first.
void require_operand(TypeRules& rules, int index, const Dims& shape, std::string_view name) {
  rules.require_same_dtype(0, index);
  require_operand_shape(rules, index, shape, name);
}

/// Checks the inputs that all layers have, and gives the types of the states and the final state.
Types infer_layer(int gates, TypeRules& rules) {
  rules.require_float(0);
  rules.require_rank(0, 3);
  rules.require_rank(1, 2);
  const Type projection = rules.input(0);
  const Dim& batch = projection.dim(1);
  const Dim hidden = rules.input(1).dim(0);
  rules.require_equal(projection.dim(2), hidden * gates, "the sizes of the projection and gates");
  require_operand(rules, 1, {hidden, hidden * gates}, "the recurrent weights");
  if (rules.has_input(2)) require_operand(rules, 2, {batch, hidden}, "the initial state");
  if (rules.has_input(3)) {
    rules.require_dtype(3, DType::kInt32);
    require_operand_shape(rules, 3, {batch}, "the sequence lengths");
  }
  return {{projection.dtype, {projection.dim(0), batch, hidden}},
          {projection.dtype, {batch, hidden}}};
}

}  // namespace

Types infer(const Rnn& /*op*/, TypeRules& rules) { return infer_layer(Rnn::kGates, rules); }

Types infer(const Gru& op, TypeRules& rules) {
  Types results = infer_layer(Gru::kGates, rules);
  if (rules.has_input(4)) {
    KILN_ASSERT(op.linear_before_reset);
    require_operand(rules, 4, {results[1].dim(1)}, "the hidden gate's bias");
  }
  return results;
}

Types infer(const Lstm& /*op*/, TypeRules& rules) {
  Types results = infer_layer(Lstm::kGates, rules);
  const Type state = results[1];
  if (rules.has_input(4)) require_operand(rules, 4, state.shape, "the initial cell state");
  if (rules.has_input(5)) require_operand(rules, 5, {state.dim(1) * 3}, "the peepholes");
  results.push_back(state);
  return results;
}

Types infer(const LinearAttention& /*op*/, TypeRules& rules) {
  rules.require_float(0);
  rules.require_rank(0, 5);
  const Dims q = rules.input(0).shape;
  const Dim value_depth = rules.input(2).dim(-1);
  require_operand(rules, 1, {q[0], q[1], q[2], q[4]}, "the keys");
  require_operand(rules, 2, {q[0], q[1], q[2], value_depth}, "the values");
  require_operand(rules, 3, {q[0], q[2], q[4], value_depth}, "the state");
  if (rules.has_input(4)) require_operand(rules, 4, {q[0], q[1], q[2], q[4]}, "the decay");
  if (rules.has_input(5)) require_operand(rules, 5, {q[0], q[1], q[2]}, "the update rates");
  return {{rules.input(0).dtype, {q[0], q[1], q[2], q[3], value_depth}}, rules.input(3)};
}

}  // namespace kiln
