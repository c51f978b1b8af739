#include "compiler/ops/distance.h"

#include "compiler/autodiff/rules.h"

namespace kiln {
namespace {

void backward(const Distance& op, Backward& back) {
  const Values terms =
      distance_grad(op.metric, back.gradient(), back.input(0), back.input(1), back.output());
  back.give(0, terms[0]);
  back.give(1, terms[1]);
}

}  // namespace

GradientRules distance_rules() { return {rule<Distance, backward>()}; }

}  // namespace kiln
