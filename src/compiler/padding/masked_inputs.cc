#include <algorithm>

#include "common/base/error.h"
#include "compiler/ir/structure.h"
#include "compiler/padding/remove_padding.h"

namespace kiln::padding {
namespace {

Values inputs_where(const Graph& graph, Value mask, auto has_length) {
  Values found = {mask};
  for (const Value input : graph.inputs()) {
    if (input == mask || input.is_invariant() || !input.type().is_tensor() || input.rank() < 2)
      continue;
    if (has_length(input) && (!input.dim(0).is_constant() || input.dim(0) == mask.dim(0)))
      found.push_back(input);
  }
  return found;
}

}  // namespace

Values masked_inputs(Graph& graph, const std::string& name) {
  const auto named = std::ranges::find(graph.inputs(), name, &Value::name);
  if (named == graph.inputs().end() || named->is_invariant())
    fail("the model has no input '{}' to be the padding mask", name);
  const Value mask = *named;
  if (!mask.type().is_tensor() || mask.rank() != 2 || !is_real(mask.dtype()) || mask.dim(1) == 1) {
    fail("the padding mask must be numbers of [batch, length], but input '{}' is {}", name,
         mask.type().text());
  }

  const auto declared_name = [&](Value input) {
    const std::optional<int> id = input.match<Input>()->op.type.dim(1).symbol_id();
    return id ? graph.facts().symbol(*id).namesake : -1;
  };
  Values masked = inputs_where(graph, mask, [&](Value input) {
    return input.dim(1) == mask.dim(1) ||
           (declared_name(input) >= 0 && declared_name(input) == declared_name(mask));
  });
  // The axes may have no names to go by.
  if (masked.size() == 1)
    masked = inputs_where(graph, mask, [](Value input) { return !input.dim(1).is_constant(); });
  if (masked.size() == 1) fail("no other input begins with the two axes of the mask '{}'", name);

  for (const Value input : masked) {
    graph.set_origin({input.name(), "input"});
    graph.require(Relation::kEqual, input.dim(0), mask.dim(0), "its batch and the mask's");
    graph.require(Relation::kEqual, input.dim(1), mask.dim(1), "its length and the mask's");
  }
  return masked;
}

}  // namespace kiln::padding
