#include "compiler/ops/distance.h"

#include "compiler/ir/type_rules.h"

namespace kiln {
namespace {

/// The type of the distances between the rows of the input `first` and those of the next.
Type distances_between(int first, TypeRules& rules) {
  rules.require_float(first);
  rules.require_same_dtype(first, first + 1);
  const Type& a = rules.input(first);
  const Type& b = rules.input(first + 1);
  const std::string shapes = fmt::format("{} and {}", shape_text(a.shape), shape_text(b.shape));
  if (a.rank() != 2 || b.rank() != 2) {
    fail("distances are between the rows of two matrices, but the shapes are {}", shapes);
  }
  rules.require_equal(a.dim(1), b.dim(1), "the row lengths of " + shapes);
  return {a.dtype, {a.dim(0), b.dim(0)}};
}

}  // namespace

Types infer(const Distance& /*op*/, TypeRules& rules) { return {distances_between(0, rules)}; }

Types infer(const DistanceGrad& op, TypeRules& rules) {
  const Dims pairs = distances_between(1, rules).shape;
  const auto require_one_for_each_pair = [&](int index, std::string_view what) {
    rules.require_same_dtype(1, index);
    const Dims shape = rules.input(index).shape;
    if (shape.size() != 2) {
      fail("{} has the shape {}, but must have {}", what, shape_text(shape), shape_text(pairs));
    }
    const std::string sizes = fmt::format("the sizes of {}, {}, and of the pairs of rows, {},",
                                          what, shape_text(shape), shape_text(pairs));
    for (const int axis : {0, 1}) rules.require_equal(shape[axis], pairs[axis], sizes);
  };
  require_one_for_each_pair(0, "the gradient");
  if (op.metric == Metric::kL2) require_one_for_each_pair(3, "the distance matrix");
  return {rules.input(1), rules.input(2)};
}

Value distance(Metric metric, Value a, Value b) { return a.graph().add(Distance{metric}, {a, b}); }

Values distance_grad(Metric metric, Value g, Value a, Value b, Value d) {
  Values inputs{g, a, b};
  if (metric == Metric::kL2) inputs.push_back(d);
  return a.graph().add_all(DistanceGrad{metric}, std::move(inputs));
}

}  // namespace kiln
