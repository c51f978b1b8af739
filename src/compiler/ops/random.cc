#include "compiler/ops/random.h"

#include "compiler/ir/type_rules.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/reduce.h"

namespace kiln {

Types infer(const Random& op, TypeRules& rules) {
  KILN_ASSERT(op.dtype == DType::kFloat32 || op.dtype == DType::kFloat64);
  for (const Dim& size : op.shape)
    rules.require_at_most(0, size, "the size of an axis cannot be negative, but is {b}");
  return {{op.dtype, op.shape}};
}

Types infer(const Multinomial&, TypeRules& rules) {
  for (const int input : {0, 1}) {
    rules.require_rank(input, 2);
    rules.require_dtype(input, DType::kFloat64);
  }
  rules.require_equal(rules.input(0).dim(0), rules.input(1).dim(0), "the numbers of rows");
  return {{DType::kInt64, rules.input(1).shape}};
}

Value random(Graph& graph, Random::Distribution distribution, Dims shape, DType dtype, Seed seed) {
  if (!is_float(dtype)) fail("random numbers must be floats, not {}", dtype_name(dtype));
  const DType drawn = dtype == DType::kFloat64 ? dtype : DType::kFloat32;
  return graph.add(
      Random{distribution, drawn, std::move(shape), seed.has_value(), seed.value_or(0)}, {});
}

Value bernoulli(Value probability, Dims shape, Seed seed) {
  const Value draws = random(probability.graph(), Random::Distribution::kUniform, std::move(shape),
                             probability.dtype(), seed);
  return less(draws, widened(probability));
}

Value multinomial(Value logits, const Dim& count, Seed seed) {
  Graph& graph = logits.graph();
  const Value wide = cast(logits, DType::kFloat64);
  const Value weights = exp(wide - reduce(Reduce::Fn::kMax, wide, {1}));
  const Value fractions =
      random(graph, Random::Distribution::kUniform, {logits.dim(0), count}, DType::kFloat64, seed);
  return graph.add(Multinomial{}, {weights, fractions});
}

}  // namespace kiln
