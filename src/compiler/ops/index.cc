#include "compiler/ops/index.h"

#include "compiler/ir/type_rules.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/sizes.h"

namespace kiln {
namespace {

/// The shape of what input 1 picks from input 0, element by element.
Dims picked_elements(int64_t axis, TypeRules& rules) {
  const Type& x = rules.input(0);
  KILN_ASSERT(axis >= 0 && axis < x.rank());
  rules.require_integer(1);
  rules.require_rank(1, x.rank());
  const Dims shape = rules.input(1).shape;
  for (int other = 0; other < x.rank(); ++other) {
    if (other == axis) continue;
    rules.require_at_most(shape[other], x.dim(other),
                          fmt::format("the sizes of the indices and the data on axis {}", other));
  }
  return shape;
}

/// The shape of what the coordinates in input 1 pick from input 0.
Dims picked_slices(int64_t batch_axes, TypeRules& rules) {
  rules.require_integer(1);
  rules.require_min_rank(1, 1);
  const Type& x = rules.input(0);
  const Type& indices = rules.input(1);
  if (batch_axes < 0 || batch_axes >= indices.rank() || batch_axes > x.rank()) {
    fail("{} and {} cannot share {} batch axes", x.text(), indices.text(), batch_axes);
  }
  const auto depth = indices.dim(-1).constant();
  if (!depth || *depth > x.rank() - batch_axes) {
    fail("the last size of the indices must be fixed and at most {}, but they are {}",
         x.rank() - batch_axes, indices.text());
  }
  for (int axis = 0; axis < batch_axes; ++axis) {
    rules.require_equal(x.dim(axis), indices.dim(axis), "the batch sizes");
  }
  Dims shape(indices.shape.begin(), indices.shape.end() - 1);
  shape.insert(shape.end(), x.shape.begin() + batch_axes + *depth, x.shape.end());
  return shape;
}

Types scattered(const Dims& picked, Combine combine, TypeRules& rules) {
  if (combine != Combine::kReplace) rules.require_real(0);
  rules.require_same_dtype(0, 2);
  rules.require_rank(2, static_cast<int>(picked.size()));
  for (int axis = 0; axis < std::ssize(picked); ++axis) {
    rules.require_equal(rules.input(2).dim(axis), picked[axis],
                        fmt::format("the sizes of the updates and their places on axis {}", axis));
  }
  return {rules.input(0)};
}

/// Indices into input 0, `count` of them along `axis`.
Types indices_along(int64_t axis, const Dim& count, TypeRules& rules) {
  rules.require_real(0);
  Dims shape = rules.input(0).shape;
  shape.at(axis) = count;
  return {{DType::kInt64, shape}};
}

}  // namespace

Types infer(const GatherElements& op, TypeRules& rules) {
  return {{rules.input(0).dtype, picked_elements(op.axis, rules)}};
}

Types infer(const GatherNd& op, TypeRules& rules) {
  return {{rules.input(0).dtype, picked_slices(op.batch_axes, rules)}};
}

Types infer(const ScatterElements& op, TypeRules& rules) {
  return scattered(picked_elements(op.axis, rules), op.combine, rules);
}

Types infer(const ScatterNd& op, TypeRules& rules) {
  return scattered(picked_slices(0, rules), op.combine, rules);
}

Types infer(const NonZero& op, TypeRules& rules) {
  rules.require_dtype(0, DType::kBool);
  return {{DType::kInt64, {rules.input(0).rank(), op.count.symbols.at(0)}}};
}

Types infer(const ArgExtreme& op, TypeRules& rules) { return indices_along(op.axis, 1, rules); }

Types infer(const TopK& op, TypeRules& rules) {
  rules.require_at_most(0, op.k, "k cannot be negative, but is {b}");
  rules.require_at_most(op.k, rules.input(0).dim(op.axis), "k and the size of its axis");
  return indices_along(op.axis, op.k, rules);
}

Types infer(const UniqueRows& op, TypeRules& rules) {
  rules.require_rank(0, 2);
  if (rules.input(0).dtype != DType::kString) rules.require_real(0);
  const Type per_group{DType::kInt64, {op.groups.symbols.at(0)}};
  return {per_group, {DType::kInt64, {rules.input(0).dim(0)}}, per_group};
}

Value gather_elements(Value x, Value indices, int64_t axis) {
  return x.graph().add(GatherElements{normalize_axis(axis, x.rank())}, {x, indices});
}

Value non_zero(Value x) {
  const Value mask = cast(x, DType::kBool);
  const Dim count = x.graph().new_size("the number of nonzero elements");
  return x.graph().add(NonZero{{{count}}}, {mask});
}

Value positions_along(Graph& graph, const Dim& count, int64_t axis, int rank) {
  return along_axis(iota(graph, count), axis, rank);
}

}  // namespace kiln
