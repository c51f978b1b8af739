#include "compiler/ops/shape.h"

#include <algorithm>

#include "compiler/ir/type_rules.h"
#include "compiler/ops/constants.h"

namespace kiln {
namespace {

void require_one_per_axis(size_t count, const Type& x, std::string_view what) {
  if (count != x.shape.size())
    fail("there are {} {}, but {} has {} axes", count, what, x.text(), x.rank());
}

/// Marks the axes of a tensor of `rank` that are listed.
std::vector<bool> axis_mask(const Ints& axes, int64_t rank) {
  std::vector<bool> mask(rank);
  for (const int64_t axis : axes) {
    if (mask[normalize_axis(axis, rank)]) fail("the axes {} repeat one", shape_text(axes));
    mask[normalize_axis(axis, rank)] = true;
  }
  return mask;
}

bool all_equal(const Dims& dims, int64_t value) {
  return std::ranges::all_of(dims, [&](const Dim& dim) { return dim == value; });
}

}  // namespace

Types infer(const Reshape& op, TypeRules& rules) {
  const Type& x = rules.input(0);
  if (const Dim count = product(op.shape); count != x.size()) {
    rules.require_equal(x.size(), count,
                        fmt::format("the numbers of elements in {} and in the new shape {}",
                                    shape_text(x.shape), shape_text(op.shape)));
  }
  return {{x.dtype, op.shape}};
}

Types infer(const Transpose& op, TypeRules& rules) {
  const Type& x = rules.input(0);
  if (!std::ranges::is_permutation(op.perm, axis_range(0, x.rank()))) {
    fail("{} is not a permutation of the axes of {}", shape_text(op.perm), x.text());
  }
  return {{x.dtype, pick(x.shape, op.perm)}};
}

Types infer(const Expand& op, TypeRules& rules) {
  rules.require_broadcasts_to(rules.input(0).shape, op.shape);
  return {{rules.input(0).dtype, op.shape}};
}

Types infer(const Tile& op, TypeRules& rules) {
  Type type = rules.input(0);
  require_one_per_axis(op.repeats.size(), type, "repeats");
  for (int axis = 0; axis < type.rank(); ++axis) {
    rules.require_at_most(0, op.repeats[axis],
                          "the number of repeats cannot be negative, but is {b}");
    type.shape[axis] = type.shape[axis] * op.repeats[axis];
  }
  return {type};
}

Types infer(const Slice& op, TypeRules& rules) {
  for (const Dims* dims : {&op.starts, &op.steps, &op.shape}) {
    require_one_per_axis(dims->size(), rules.input(0), "ranges");
  }
  return {{rules.input(0).dtype, op.shape}};
}

Types infer(const Concat& op, TypeRules& rules) {
  Type type = rules.input(0);
  KILN_ASSERT(op.axis >= 0 && op.axis < type.rank());
  for (int i = 1; i < rules.input_count(); ++i) {
    rules.require_same_dtype(0, i);
    rules.require_rank(i, type.rank());
    for (int axis = 0; axis < type.rank(); ++axis) {
      const Dim size = rules.input(i).dim(axis);
      if (axis == op.axis) {
        type.shape[axis] = type.shape[axis] + size;
      } else if (size != type.shape[axis]) {
        rules.require_equal(type.shape[axis], size, fmt::format("the sizes of axis {}", axis));
        if (size.is_constant()) type.shape[axis] = size;
      }
    }
  }
  return {type};
}

Types infer(const Pad& op, TypeRules& rules) {
  Type type = rules.input(0);
  require_one_per_axis(op.before.size(), type, "pads");
  require_one_per_axis(op.after.size(), type, "pads");
  if (op.mode == Pad::Mode::kConstant) {
    rules.require_same_dtype(0, 1);
    rules.require_rank(1, 0);
  }
  for (int axis = 0; axis < type.rank(); ++axis) {
    type.shape[axis] = type.shape[axis] + op.before[axis] + op.after[axis];
  }
  return {type};
}

Types infer(const Gather& op, TypeRules& rules) {
  rules.require_integer(1);
  Type type = rules.input(0);
  KILN_ASSERT(op.axis >= 0 && op.axis < type.rank());
  const Dims& indices = rules.input(1).shape;
  type.shape.insert(type.shape.erase(type.shape.begin() + op.axis), indices.begin(), indices.end());
  return {type};
}

Value reshape(Value x, Dims shape) {
  return shape == x.shape() ? x : x.graph().add(Reshape{std::move(shape)}, {x});
}

Value unsqueeze(Value x, const Ints& axes) {
  Dims shape;
  int next = 0;
  for (const bool is_new : axis_mask(axes, x.rank() + std::ssize(axes))) {
    shape.push_back(is_new ? Dim(1) : x.dim(next++));
  }
  return reshape(x, shape);
}

Value squeeze(Value x, const Ints& axes) {
  const std::vector<bool> dropped = axis_mask(axes, x.rank());
  Dims shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (dropped[axis]) {
      x.graph().require(Relation::kEqual, x.dim(axis), 1,
                        "only an axis of size 1 can be squeezed, but this one has the size {a}");
    } else {
      shape.push_back(x.dim(axis));
    }
  }
  return reshape(x, shape);
}

Value with_rank(Value x, int rank) {
  if (x.rank() > rank) fail("{} has more than {} axes", x.type().text(), rank);
  return unsqueeze(x, axis_range(0, rank - x.rank()));
}

Value flatten(Value x, int64_t begin, int64_t end) {
  if (begin < 0) begin += x.rank();
  if (end < 0) end += x.rank();
  if (begin < 0 || begin > end || end > x.rank()) {
    fail("{} has no axes from {} to {}", x.type().text(), begin, end);
  }
  Dims shape = x.shape();
  const Dim merged = product(std::span(shape).subspan(begin, end - begin));
  shape.insert(shape.erase(shape.begin() + begin, shape.begin() + end), merged);
  return reshape(x, shape);
}

Value along_axis(Value vector, int64_t axis, int rank) {
  Dims shape(rank - normalize_axis(axis, rank), 1);
  shape[0] = vector.type().size();
  return reshape(vector, shape);
}

Value transpose(Value x, Ints perm) {
  for (int64_t& axis : perm) axis = normalize_axis(axis, x.rank());
  return perm == axis_range(0, x.rank()) ? x : x.graph().add(Transpose{std::move(perm)}, {x});
}

Value swap_axes(Value x, int64_t first, int64_t second) {
  Ints perm = axis_range(0, x.rank());
  std::swap(perm[normalize_axis(first, x.rank())], perm[normalize_axis(second, x.rank())]);
  return transpose(x, perm);
}

Value expand(Value x, Dims shape) {
  return shape == x.shape() ? x : x.graph().add(Expand{std::move(shape)}, {x});
}

Value tile(Value x, Dims repeats) {
  if (std::ssize(repeats) == x.rank() && all_equal(repeats, 1)) return x;
  return x.graph().add(Tile{std::move(repeats)}, {x});
}

Value slice(Value x, int64_t axis, const Dim& start, const Dim& count, const Dim& step) {
  axis = normalize_axis(axis, x.rank());
  if (start == 0 && step == 1 && count == x.dim(axis)) return x;
  Slice op{Dims(x.rank(), 0), Dims(x.rank(), 1), x.shape()};
  op.starts[axis] = start;
  op.steps[axis] = step;
  op.shape[axis] = count;
  return x.graph().add(std::move(op), {x});
}

Value concat(const Values& parts, int64_t axis) {
  if (parts.empty()) fail("there is nothing to concatenate");
  axis = normalize_axis(axis, parts[0].rank());
  return parts.size() == 1 ? parts[0] : parts[0].graph().add(Concat{axis}, parts);
}

Value pad(Value x, Dims before, Dims after, Pad::Mode mode, Value fill) {
  if (all_equal(before, 0) && all_equal(after, 0)) return x;
  Values inputs{x};
  if (mode == Pad::Mode::kConstant) {
    if (!fill && x.dtype() == DType::kString) {
      fill = x.graph().add_constant(Tensor::of_strings({}, {""}));
    }
    inputs.push_back(fill ? reshape(fill, {}) : scalar_like(x, 0));
  }
  return x.graph().add(Pad{mode, std::move(before), std::move(after)}, inputs);
}

Value gather(Value x, Value indices, int64_t axis) {
  return x.graph().add(Gather{normalize_axis(axis, x.rank())}, {x, indices});
}

}  // namespace kiln
