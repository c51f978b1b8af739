#include "compiler/passes/axis_fate.h"

#include <algorithm>

#include "common/op_defs/blocks.h"
#include "common/op_defs/distance.h"
#include "common/op_defs/fourier.h"
#include "common/op_defs/index.h"
#include "common/op_defs/integer_linear.h"
#include "common/op_defs/linear.h"
#include "common/op_defs/math.h"
#include "common/op_defs/normalize.h"
#include "common/op_defs/quantize.h"
#include "common/op_defs/recurrent.h"
#include "common/op_defs/reduce.h"
#include "common/op_defs/resize.h"
#include "common/op_defs/shape.h"
#include "compiler/passes/moves.h"

namespace kiln {
namespace {

constexpr Fate kCombined = {Fate::kCombined};
constexpr Fate kLost = {Fate::kLost};

Fate moved_to(int64_t axis) { return {Fate::kMoved, static_cast<int>(axis)}; }

/// For an op that works along some axes, and keeps the others in place.
Fate unless(bool is_worked_on, int axis) { return is_worked_on ? kCombined : moved_to(axis); }

Fate fate_in_matmul(const Node& node, int input, int axis) {
  const int from_end = axis - node.input(input).rank();
  if (input > 1) return kLost;
  return from_end == (input == 0 ? -1 : -2) ? kCombined : moved_to(node.output().rank() + from_end);
}

Fate fate_in_gather(const Node& node, int64_t along, int input, int axis) {
  const Value indices = node.input(1);
  if (input == 1) return moved_to(along + axis);
  // Computed indices may well pick each row for itself.
  if (axis == along) return indices.constant() ? kCombined : kLost;
  return moved_to(axis < along ? axis : axis + indices.rank() - 1);
}

}  // namespace

Fate fate_of(const Node& node, int input, int axis, bool fills_axis) {
  const Op& op = node.op();
  const int rank = node.input(input).rank();
  const bool is_last = axis == rank - 1;
  if (is_elementwise(op) || op.as<Expand>()) return moved_to(axis + node.output().rank() - rank);
  if (op.as<MatMul>() || op.as<MatMulInteger>()) return fate_in_matmul(node, input, axis);
  if (op.as<Attention>()) {
    const bool is_key = input == 3 ? is_last : input > 0 && axis == 2;
    return is_key ? kCombined : axis == 0 || (axis == 2 && input == 0) ? moved_to(axis) : kLost;
  }
  if (op.as<Distance>()) return is_last ? kCombined : moved_to(input);
  if (const auto* x = op.as<Gather>()) {
    return fills_axis || input == 1 || axis != x->axis ? fate_in_gather(node, x->axis, input, axis)
                                                       : kLost;
  }
  if (const auto* x = op.as<Concat>()) return axis == x->axis ? kLost : moved_to(axis);
  if (input > 0) return kLost;

  if (const auto* x = op.as<Transpose>()) return moved_to(inverse_permutation(x->perm)[axis]);
  if (const auto* x = op.as<Reduce>()) return unless(std::ranges::count(x->axes, axis) > 0, axis);
  if (const auto* x = op.as<Softmax>()) return unless(axis == x->axis, axis);
  if (const auto* x = op.as<Cumulative>())
    return fills_axis || axis != x->axis ? unless(axis == x->axis, axis) : kLost;
  if (const auto* x = op.as<ArgExtreme>()) return unless(axis == x->axis, axis);
  if (const auto* x = op.as<TopK>()) return unless(axis == x->axis, axis);
  if (const auto* x = op.as<Resample>()) return unless(axis == x->axis, axis);
  if (op.is_any<LayerNorm, FakeQuantizeRows, BlockMatMul>()) return unless(is_last, axis);
  if (op.as<BlockRows>()) return moved_to(axis);
  if (op.as<InstanceNorm>()) return unless(axis > 1, axis);
  if (op.as<Dft>()) return unless(axis >= rank - 2, axis);
  if (op.as<Quantize>() || op.as<Dequantize>()) return moved_to(axis);
  if (const Conv* conv = op.as<ConvInteger>() ? op.as<ConvInteger>() : op.as<Conv>()) {
    if (axis == 1) return conv->groups == 1 ? kCombined : kLost;
    return unless(axis > 1 && conv->window.size[axis - 2] > 1, axis);
  }
  if (const auto* x = op.as<Pool>()) return unless(axis > 1 && x->window.size[axis - 2] > 1, axis);
  if (op.as<Lstm>() || op.as<Gru>() || op.as<Rnn>()) return unless(axis != 1, axis);
  if (op.as<Slice>() || op.as<Pad>() || op.as<Tile>()) {
    const auto* cut = op.as<Slice>();
    const bool is_whole = node.output().dim(axis) == node.input(0).dim(axis);
    if (is_whole && (!cut || cut->steps[axis] == 1)) return moved_to(axis);
    // Every row that then reads the one that was cut out reads another's.
    if (cut && fills_axis && (is_whole || node.output().dim(axis) == 1)) return kCombined;
  }
  return kLost;
}

AxisPlace reshaped(const AxisPlace& place, const Dim& count, std::span<const Dim> from,
                   std::span<const Dim> to) {
  const Dim stride = place.step * product(from.subspan(place.axis + 1));
  for (int axis = 0; axis < std::ssize(to); ++axis) {
    const Dim inner = product(to.subspan(axis + 1));
    if (is_multiple(stride, inner) && is_multiple(inner * to[axis], stride * count)) {
      return {axis, floor_div(stride, inner)};
    }
  }
  return {};
}

}  // namespace kiln
