#include "compiler/ops/custom.h"

#include "common/plugins/definition.h"
#include "compiler/autodiff/rules.h"
#include "compiler/ops/constants.h"

namespace kiln {
namespace {

/// The operands of the node's `CustomGrad`.
Values gradient_operands(const kiln_plugin_operator& definition, const Backward& back) {
  Values operands;
  const auto add_saved = [&](std::span<const kiln_plugin_operand> declared, const Values& values) {
    for (size_t i = 0; i < declared.size(); ++i) {
      operands.push_back(has_flag(declared[i], KILN_PLUGIN_SAVED) ? values[i] : Value());
    }
  };
  add_saved(inputs_of(definition), back.node().inputs());
  add_saved(outputs_of(definition), back.node().outputs());
  for (const Value output : back.node().outputs()) {
    const kiln_plugin_operand& declared = definition.outputs[output.index()];
    const Value gradient = back.gradient(output.index());
    if (!has_flag(declared, KILN_PLUGIN_DIFFERENTIABLE)) {
      if (gradient) fail("its plugin has no gradient through the output '{}'", declared.name);
      operands.emplace_back();
    } else {
      operands.push_back(gradient ? gradient
                                  : filled(back.graph(), output.shape(), 0, output.dtype()));
    }
  }
  return operands;
}

void backward(const Custom& op, Backward& back) {
  const kiln_plugin_operator& definition = *op.definition;
  if (!definition.gradient) return;
  CustomGrad gradient{op};
  for (int i = 0; i < std::ssize(inputs_of(definition)); ++i) {
    const Value input = back.input(i);
    if (input && back.wants(i) && has_flag(definition.inputs[i], KILN_PLUGIN_DIFFERENTIABLE)) {
      gradient.results.push_back({i, input.dtype(), input.shape()});
    }
  }
  if (gradient.results.empty()) return;
  const Values terms = back.graph().add_all(gradient, gradient_operands(definition, back));
  for (size_t i = 0; i < terms.size(); ++i) back.give(gradient.results[i].input, terms[i]);
}

}  // namespace

GradientRules custom_rules() { return {rule<Custom, backward>()}; }

}  // namespace kiln
