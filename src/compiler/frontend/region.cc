#include "compiler/frontend/region.h"

#include "compiler/ops/control_flow.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/sizes.h"

namespace kiln::frontend {

Region::Region(Region* outer)
    : outer_(outer), owned_(outer->graph().new_region()), graph_(owned_.get()) {
  graph_->set_origin(outer->graph().origin());
}

Value Region::localize(Value value) {
  if (!value || &value.graph() == graph_) return value;
  Value& local = local_values_[{&value.node(), value.index()}];
  if (!local) {
    local = bring_in(value);
    if (local.name().empty()) local.set_name(value.name());
  }
  return local;
}

Value Region::bring_in(Value value) {
  KILN_ASSERT(outer_ != nullptr);
  if (const Tensor* tensor = value.constant()) return graph_->add_constant(*tensor);
  if (const auto sizes = value.match<Sizes>()) return graph_->add(sizes->op, {});
  captures_.push_back(outer_->localize(value));
  const Value input = graph_->add_input(captures_.back().type());
  captured_[&input.node()] = captures_.back();
  return input;
}

Value Region::source(Value value) const {
  if (!outer_) return value;
  const auto found = captured_.find(&value.node());
  return outer_->source(found == captured_.end() ? value : found->second);
}

Region::Fact Region::fact_about(Value condition, bool truth) const {
  if (const std::optional<Dims> sizes = known_sizes(condition)) return {sizes->front(), {}, truth};
  // Each If reshapes its condition to a scalar for itself.
  while (const auto reshaped = source(condition).match<Reshape>()) condition = reshaped->input(0);
  return {std::nullopt, source(condition), truth};
}

void Region::learn(Value condition, bool truth) { facts_.push_back(fact_about(condition, truth)); }

std::optional<bool> Region::truth_of(Value condition) const {
  if (const std::optional<bool> truth = known_truth(condition)) return truth;
  const Fact asked = fact_about(condition, true);
  for (const Region* region = this; region; region = region->outer_) {
    for (const Fact& fact : region->facts_) {
      if (fact.source != asked.source) continue;
      if (!fact.formula || !asked.formula) return fact.truth;
      const Dim formula = graph_->facts().resolve(*fact.formula);
      if (formula == *asked.formula) return fact.truth;
      if (formula == 1 - *asked.formula) return !fact.truth;
    }
  }
  return std::nullopt;
}

std::unique_ptr<Graph> Region::finish(Values outputs) {
  for (Value& output : outputs) output = localize(output);
  graph_->set_outputs(std::move(outputs));
  return std::move(owned_);
}

}  // namespace kiln::frontend
