#pragma once

#include <optional>
#include <vector>

#include "common/op_defs/resize.h"
#include "common/op_defs/shape.h"
#include "compiler/ops/elementwise.h"

// Small matchers that rewrites share.

namespace kiln {

/// The operands of a `Binary` with this function.
struct Operands {
  Value a;
  Value b;
};
std::optional<Operands> match_binary(Value x, BinaryFn fn);

/// The operand of a `Unary` with this function, or null.
Value match_unary(Value x, UnaryFn fn);

/// `x`, where the value is `fn(x, scalar)` and the scalar does not raise the rank.
struct WithScalar {
  Value x;
  double scalar;
};
std::optional<WithScalar> match_with_scalar(Value value, BinaryFn fn);

/// Sees through multiplications and divisions by scalars: the value is `x * scalar`.
WithScalar without_scaling(Value value);

/// Within float32's rounding of constants that exporters print.
bool is_close(double value, double expected);

bool is_used_once(Value x);

/// Of a float32 constant. NaN counts for nothing.
double largest_magnitude(Value constant);

/// Whether `sum` adds a large constant that a user takes off again, as (x + 3 * 2^22) - 3 * 2^22
/// does. The model then asks for the rounding of just this sum, so no other may merge with it.
bool adds_rounding_offset(Value sum);

/// Whether `constant` is invariant, and broadcasts to `shape` while varying along `axis` at most.
bool is_vector_along(Value constant, const Dims& shape, int64_t axis);
/// Such a constant, as a vector of `length`.
Value as_vector(Value constant, const Dim& length);

/// The runs of axes that a reshape regroups, in order: each run of `from` holds the same elements
/// as its run of `to`. Axes of size 1 belong to none. Null if the sizes do not show the runs.
struct AxisGroup {
  Ints from;
  Ints to;
};
std::optional<std::vector<AxisGroup>> group_axes(const Dims& from, const Dims& to);

/// Whether the permutation moves only axes of size 1, and so no element.
bool keeps_order(const Dims& shape, const Ints& perm);

/// A transpose that merges with one that produces `x`, and is a reshape if it keeps the order.
Value simplest_transpose(Value x, Ints perm);

/// reshape(reshape(x)) -> reshape(x)
std::optional<Value> merge_reshapes(Match<Reshape> outer);

/// Whether it enlarges its axis, where dynamic sizes are large.
bool usually_grows(Match<Resample> resize);

/// The rule that applies `simplest_transpose`, where it would change something.
std::optional<Value> merge_transposes(Match<Transpose> outer);

}  // namespace kiln
