#include "compiler/passes/simplify.h"
#include "common/base/convert.h"

#include <algorithm>
#include <cmath>

#include "compiler/ops/constants.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/window.h"
#include "compiler/passes/fold.h"
#include "compiler/passes/moves.h"
#include "compiler/passes/patterns.h"

namespace kiln {
namespace {

using Rewritten = std::optional<Value>;

/// For the ops that change nothing when they keep their operand's shape.
template <class Op>
Rewritten drop_if_same_shape(Match<Op> match) {
  return match.input(0).shape() == match.output().shape() ? Rewritten(match.input(0))
                                                          : std::nullopt;
}

/// reshape(transpose(reshape(x))) -> transpose(x), where the reshapes merge the axes in front of
/// the last two and split them again.
Rewritten unwrap_batched_transpose(Match<Reshape> outer) {
  const auto swap = outer.input(0).match<Transpose>();
  const auto inner = swap ? swap->input(0).match<Reshape>() : std::nullopt;
  if (!inner || swap->op.perm != Ints{0, 2, 1} || inner->input(0).rank() < 2) return std::nullopt;
  const Value x = inner->input(0);
  Dims swapped = x.shape();
  std::swap(swapped.end()[-1], swapped.end()[-2]);
  if (swapped != outer.output().shape() || x.dim(-1) != inner->output().dim(-1) ||
      x.dim(-2) != inner->output().dim(-2)) {
    return std::nullopt;
  }
  return swap_axes(x, -1, -2);
}

Rewritten drop_whole_slice(Match<Slice> slice) {
  const auto is = [](int64_t value) { return [value](const Dim& dim) { return dim == value; }; };
  if (!std::ranges::all_of(slice.op.starts, is(0)) || !std::ranges::all_of(slice.op.steps, is(1))) {
    return std::nullopt;
  }
  return drop_if_same_shape(slice);
}

/// One constant index picks a slice, which needs no lookups. Its kernel checks the range too.
Rewritten gather_to_slice(Match<Gather> match) {
  const Value x = match.input(0);
  const Dim size = x.dim(match.op.axis);
  const std::optional<double> value = scalar_value(match.input(1));
  if (!value || std::abs(*value + 0.5) > static_cast<double>(size.range().max)) return std::nullopt;
  const auto index = static_cast<int64_t>(*value);
  return reshape(slice(x, match.op.axis, index < 0 ? size + index : index, 1),
                 match.output().shape());
}

Rewritten drop_empty_parts(Match<Concat> joined) {
  Values parts = joined.node.inputs();
  std::erase_if(parts, [&](Value part) { return part.dim(joined.op.axis) == 0; });
  if (parts.empty() || parts.size() == joined.node.inputs().size()) return std::nullopt;
  return concat(parts, joined.op.axis);
}

/// Tiling only axes of size 1 is broadcasting, which `drop_expansion` may then remove.
Rewritten tile_to_expand(Match<Tile> tile) {
  for (int axis = 0; axis < tile.output().rank(); ++axis) {
    if (tile.op.repeats[axis] != 1 && tile.input(0).dim(axis) != 1) return std::nullopt;
  }
  return expand(tile.input(0), tile.output().shape());
}

/// f(expand(a), b) -> f(a, b), expanded afterwards if `b` does not make up the shape.
Values drop_expansion(Node& node) {
  const Op& op = node.op();
  if (!is_elementwise(op)) return {};
  Values inputs = node.inputs();
  for (Value& input : inputs) {
    if (const auto expanded = input.match<Expand>()) input = expanded->input(0);
  }
  if (inputs == node.inputs()) return {};
  // Operands that stretch on their own must not meet, lest their names be taken for equal.
  const Dims shape = node.output().shape();
  for (const Value input : inputs) {
    for (int back = 1; back <= input.rank(); ++back) {
      if (input.dim(-back) != 1 && input.dim(-back) != shape.end()[-back]) return {};
    }
  }
  return {expand(node.graph().add(op, inputs), shape)};
}

Rewritten move_constant_right(Match<Binary> match) {
  const BinaryFn fn = match.op.fn;
  const bool commutes =
      fn == BinaryFn::kAdd || fn == BinaryFn::kMul || fn == BinaryFn::kMax || fn == BinaryFn::kMin;
  if (!commutes || !match.input(0).is_invariant() || match.input(1).is_invariant())
    return std::nullopt;
  return binary(fn, match.input(1), match.input(0));
}

Rewritten simplify_scalar_operand(Match<Binary> match) {
  const BinaryFn fn = match.op.fn;
  const auto found = match_with_scalar(match.output(), fn);
  if (!found || found->x.dtype() == DType::kBool) return std::nullopt;
  const auto [x, scalar] = *found;
  if (scalar == 1 && (fn == BinaryFn::kMul || fn == BinaryFn::kDiv || fn == BinaryFn::kPow))
    return x;
  // Adding zero to a float is no identity: it turns -0 into 0.
  if (scalar == 0 && is_integer(x.dtype()) && (fn == BinaryFn::kAdd || fn == BinaryFn::kSub))
    return x;
  if (fn == BinaryFn::kPow && scalar == 2) return x * x;
  if (fn == BinaryFn::kPow && scalar == 4 && x.dtype() == DType::kFloat32) {
    const Value square = x * x;
    return square * square;
  }
  if (fn == BinaryFn::kPow && scalar == 3 && x.dtype() == DType::kFloat32) return x * x * x;
  return std::nullopt;
}

bool is_lossless(DType from, DType to) {
  if (from == DType::kBool) return is_integer(to) || to == DType::kFloat32 || to == DType::kFloat64;
  if (is_float(from))
    return (to == DType::kFloat32 || to == DType::kFloat64) && bit_width(from) < bit_width(to);
  return is_integer(from) && is_integer(to) && integer_limits(to).min <= integer_limits(from).min &&
         integer_limits(to).max >= integer_limits(from).max;
}

/// Only a cast that loses nothing can be skipped.
Rewritten merge_casts(Match<Cast> outer) {
  const auto inner = outer.input(0).match<Cast>();
  if (!inner || !is_lossless(inner->input(0).dtype(), inner->op.to)) return std::nullopt;
  // Text shows its source's type, and a cast to float8 saturates even the values that it can hold.
  if (outer.op.to == DType::kString || (is_float(outer.op.to) && bit_width(outer.op.to) <= 8)) {
    return std::nullopt;
  }
  return cast(inner->input(0), outer.op.to, outer.op.options);
}

Rewritten fold_padding_into_conv(Match<Conv> match) {
  const auto padded = match.input(0).match<Pad>();
  if (!padded || padded->op.mode != Pad::Mode::kConstant || scalar_value(padded->input(1)) != 0.0) {
    return std::nullopt;
  }
  Conv op = match.op;
  for (int axis = 0; axis < padded->output().rank(); ++axis) {
    const Dim& before = padded->op.before[axis];
    const Dim& after = padded->op.after[axis];
    const int spatial = axis - (op.channels_last ? 1 : 2);
    if (before == 0 && after == 0) continue;
    if (spatial < 0 || spatial >= op.window.rank() || min(before, after).range().min < 0) {
      return std::nullopt;
    }
    op.window.pads_before[spatial] = op.window.pads_before[spatial] + before;
    op.window.pads_after[spatial] = op.window.pads_after[spatial] + after;
  }
  return conv(op, padded->input(0), match.input(1));
}

/// Rotary positions multiply concat(-a, b) by sines that all heads and layers share. With the signs
/// in those, the rest is one copy.
Rewritten move_signs_to_factor(Match<Binary> match) {
  const auto joined =
      match.op.fn == BinaryFn::kMul ? match.input(0).match_sole<Concat>() : std::nullopt;
  if (!joined || joined->node.inputs().size() != 2 ||
      joined->op.axis != joined->output().rank() - 1)
    return std::nullopt;
  const Value negated = match_unary(joined->input(0), UnaryFn::kNeg);
  const Value factor = match.input(1);
  const std::optional<Ints> halves =
      to_ints(Dims{joined->input(0).dim(-1), joined->input(1).dim(-1)});
  if (!negated || !halves || !is_float(factor.dtype()) || factor.shape() == match.output().shape())
    return std::nullopt;
  std::vector<float> signs(halves->at(0), -1);
  signs.resize(halves->at(0) + halves->at(1), 1);
  return concat({negated, joined->input(1)}, -1) *
         (factor * factor.graph().add_constant(to_tensor(signs, factor.dtype())));
}

}  // namespace

void simplify(Graph& graph) {
  rewrite(graph, {
                     fold_constants,
                     drop_if_same_shape<Reshape>,
                     drop_if_same_shape<Expand>,
                     drop_if_same_shape<Tile>,
                     drop_whole_slice,
                     gather_to_slice,
                     drop_empty_parts,
                     merge_reshapes,
                     merge_transposes,
                     unwrap_batched_transpose,
                     tile_to_expand,
                     drop_expansion,
                     move_constant_right,
                     simplify_scalar_operand,
                     merge_casts,
                     move_signs_to_factor,
                     fold_padding_into_conv,
                 });
}

}  // namespace kiln
