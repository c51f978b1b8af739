#include "compiler/ops/window.h"

#include "compiler/autodiff/builders.h"
#include "compiler/autodiff/rules.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/linear.h"
#include "compiler/ops/sampling.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/sizes.h"
#include "compiler/ops/transposed_conv.h"
#include "compiler/ops/window_gradients.h"

// Layouts are chosen after differentiation, so the ops here still have their channels first.

namespace kiln {
namespace {

void backward(const Conv& op, Backward& back) {
  KILN_ASSERT(!op.channels_last);
  const Value x = widened(back.input(0));
  const Value g = widened(back.gradient());
  if (back.wants(1)) {
    const Values images = {to_channels_last(x), to_channels_last(g)};
    back.give(1, to_channels_first(back.graph().add(ConvFilterGrad{op.window, op.groups}, images)));
  }
  if (!back.wants(0)) return;
  // The last window may have stopped short of the end of the padding, or even of the image.
  Window window = op.window;
  for (int axis = 0; axis < window.rank(); ++axis) {
    const Dim covered = (g.dim(2 + axis) - 1) * window.strides[axis] +
                        (window.size[axis] - 1) * window.dilations[axis] + 1;
    window.pads_after[axis] = covered - window.pads_before[axis] - x.dim(2 + axis);
  }
  back.give(0, transposed_conv(window, op.groups, g, widened(back.input(1)), {}));
}

/// What an average multiplies each window's sum by.
Value averaging_factors(const Pool& op, Value x) {
  Dims plane = x.shape();
  plane[0] = plane[1] = 1;
  const Value ones = filled(x.graph(), plane, 1, x.dtype());
  const Value cells = pool({Pool::Fn::kSum, op.window, op.ceil_mode}, ones);
  return pool(op, ones) / cells;
}

void backward(const Pool& op, Backward& back) {
  KILN_ASSERT(!op.channels_last);
  const Value x = widened(back.input(0));
  Value g = widened(back.gradient());
  const bool is_max = op.fn == Pool::Fn::kMax;
  if (!is_max && op.fn != Pool::Fn::kSum) g = g * averaging_factors(op, x);
  const Values images = {to_channels_last(x), to_channels_last(g)};
  const PoolGrad spread{op.window, op.ceil_mode, is_max};
  back.give(0, to_channels_first(back.graph().add(spread, images)));
}

/// Resizing is linear, so resizing the positions, or an identity matrix, shows what each result
/// read.
void backward(const Resample& op, Backward& back) {
  const Value g = widened(back.gradient());
  const Value positions = iota(back.graph(), back.input(0).dim(op.axis));
  const auto resized = [&](Value probe) {
    Resample along_first = op;
    along_first.axis = 0;
    along_first.fill = 0;
    Values inputs = back.node().inputs();
    inputs[0] = probe;
    return back.graph().add(along_first, inputs);
  };
  if (op.interpolation == Interpolation::kNearest && op.mapping != Resample::Mapping::kCrop) {
    return back.give(0, sum_gathered(g, resized(positions), op.axis, back.input(0).shape()));
  }
  const Value weights = resized(cast(equal(positions, unsqueeze(positions, {1})), g.dtype()));
  back.give(0, op.axis == g.rank() - 1
                   ? matmul(g, weights)
                   : matmul(swap_axes(weights, 0, 1), flatten(g, op.axis + 1, g.rank())));
}

}  // namespace

GradientRules window_rules() {
  return {rule<Conv, backward>(), rule<Pool, backward>(), rule<Resample, backward>()};
}

}  // namespace kiln
