#include "compiler/ops/reduce.h"

#include "compiler/autodiff/builders.h"
#include "compiler/autodiff/rules.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/math.h"
#include "compiler/ops/normalize.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/sizes.h"

namespace kiln {
namespace {

/// For each element, the product of the others along the axes. It never divides by zero.
Value product_of_others(Value x, const Ints& axes) {
  const Value is_zero = equal(x, scalar_like(x, 0));
  const Value zeros = cast(is_zero, x.dtype());
  const Value nonzero = x + zeros;
  const Value others_are_nonzero = equal(sum(zeros, axes), zeros);
  return only_where(others_are_nonzero, reduce(Reduce::Fn::kProduct, nonzero, axes) / nonzero);
}

void backward(const Reduce& op, Backward& back) {
  const Value x = widened(back.input(0));
  const Value g = widened(back.gradient());
  switch (op.fn) {
    case Reduce::Fn::kSum: return back.give(0, expand(back.gradient(), x.shape()));
    case Reduce::Fn::kMean: {
      const Value count = size_scalar(back.graph(), product(pick(x.shape(), op.axes)));
      return back.give(0, expand(g / cast(count, g.dtype()), x.shape()));
    }
    case Reduce::Fn::kProduct: return back.give(0, g * product_of_others(x, op.axes));
    case Reduce::Fn::kMax:
    case Reduce::Fn::kMin: {
      // Elements that tie share equally.
      const Value wins = equal(x, widened(back.output()));
      return back.give(0, only_where(wins, g / sum(cast(wins, g.dtype()), op.axes)));
    }
  }
}

void backward(const Cumulative& op, Backward& back) {
  if (op.product) return;
  Cumulative reversed = op;
  reversed.reverse = !op.reverse;
  back.give(0, back.graph().add(reversed, {back.gradient()}));
}

void backward(const Softmax& op, Backward& back) {
  const Value g = widened(back.gradient());
  const Value y = widened(back.output());
  const Value total = sum(op.log ? g : g * y, {op.axis});
  back.give(0, op.log ? g - exp(y) * total : (g - total) * y);
}

void backward(const LayerNorm& op, Backward& back) {
  const Value g = widened(back.gradient());
  Value x = widened(back.input(0));
  if (op.center) x = x - mean(x, {-1});
  const Value scale = 1 / sqrt(mean(x * x, {-1}) + op.epsilon);
  const Value normal = x * scale;
  back.give_summed(1, g * normal);
  back.give_summed(2, g);

  const Value to_normal = back.input(1) ? g * widened(back.input(1)) : g;
  Value term = to_normal - normal * mean(to_normal * normal, {-1});
  if (op.center) term = term - mean(to_normal, {-1});
  back.give(0, term * scale);
}

}  // namespace

GradientRules reduce_rules() {
  return {rule<Reduce, backward>(), rule<Cumulative, backward>(), rule<Softmax, backward>(),
          rule<LayerNorm, backward>()};
}

}  // namespace kiln
