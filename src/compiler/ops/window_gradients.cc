#include "compiler/ops/window_gradients.h"

#include "compiler/ir/type_rules.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/index.h"
#include "compiler/ops/linear.h"
#include "compiler/ops/patches.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/window.h"

namespace kiln {
namespace {

/// The forward op has checked the sizes.
void require_images(const Window& window, TypeRules& rules) {
  rules.require_float(0);
  rules.require_same_dtype(0, 1);
  rules.require_rank(0, window.rank() + 2);
  rules.require_rank(1, window.rank() + 2);
}

}  // namespace

Types infer(const ConvFilterGrad& op, TypeRules& rules) {
  require_images(op.window, rules);
  Dims shape = to_dims(op.window.size);
  shape.insert(shape.begin(), rules.input(1).dim(-1));
  shape.push_back(floor_div(rules.input(0).dim(-1), op.groups));
  return {{rules.input(0).dtype, shape}};
}

Types infer(const PoolGrad& op, TypeRules& rules) {
  require_images(op.window, rules);
  return {rules.input(0)};
}

/// For each tap, the product of the gradient and the pixels that the tap saw.
Value decompose(const ConvFilterGrad& op, const Values& inputs) {
  const Window& window = op.window;
  const auto on_all_axes = [](Dims pads) {
    pads.insert(pads.begin(), 0);
    pads.emplace_back(0);
    return pads;
  };
  const Value x = pad(inputs[0], on_all_axes(window.pads_before), on_all_axes(window.pads_after));
  const Value g = inputs[1];
  const auto by_group = [&](Value image) {
    const Value pixels = flatten(image, 0, -1);
    return reshape(pixels, {pixels.dim(0), op.groups, floor_div(pixels.dim(1), op.groups)});
  };
  const Value left = transpose(by_group(g), {1, 2, 0});
  Values taps;
  for (int64_t tap = 0; tap < product(window.size); ++tap) {
    Value seen = x;
    int64_t rest = tap;
    for (int axis = window.rank() - 1; axis >= 0; rest /= window.size[axis--]) {
      seen = slice(seen, 1 + axis, rest % window.size[axis] * window.dilations[axis],
                   g.dim(1 + axis), window.strides[axis]);
    }
    taps.push_back(matmul(left, swap_axes(by_group(seen), 0, 1)));
  }
  Dims shape = to_dims(window.size);
  shape.insert(shape.begin(), g.dim(-1));
  shape.push_back(taps[0].dim(2));
  return reshape(concat(taps, 2), shape);
}

Value decompose(const PoolGrad& op, const Values& inputs) {
  const Value x = to_channels_first(inputs[0]);
  const Value g = to_channels_first(inputs[1]);
  Graph& graph = x.graph();
  if (!op.is_max) {
    Dims patches = g.shape();
    patches.insert(patches.begin() + 2, product(op.window.size));
    const AddPatches spread{op.window, {x.shape().begin() + 2, x.shape().end()}};
    return to_channels_last(graph.add(spread, {expand(unsqueeze(g, {2}), patches)}));
  }
  const Value winners =
      flatten(graph.add(MaxPoolIndices{op.window, op.ceil_mode}, {x}), 0, x.rank());
  // One more cell takes what a window of only padding gives, since its index is -1.
  const Dim cells = x.type().size();
  const Value zeros = filled(graph, {cells + 1}, 0, g.dtype());
  const Value sums =
      graph.add(ScatterElements{0, Combine::kAdd}, {zeros, winners, flatten(g, 0, g.rank())});
  return to_channels_last(reshape(slice(sums, 0, 0, cells), x.shape()));
}

}  // namespace kiln
