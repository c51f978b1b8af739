#include "ops/window.h"

#include <algorithm>

#include "ir/type_rules.h"
#include "ops/elementwise.h"
#include "ops/shape.h"

namespace kiln {
namespace {

void check_window(const Window& window) {
  constexpr int64_t kLimit = int64_t{1} << 24;
  const size_t rank = window.size.size();
  if (rank == 0 || window.strides.size() != rank || window.dilations.size() != rank ||
      window.pads_before.size() != rank || window.pads_after.size() != rank) {
    fail("the kernel, strides, dilations and pads must cover the same spatial axes");
  }
  for (const Ints* values : {&window.size, &window.strides, &window.dilations}) {
    if (std::ranges::any_of(*values, [](int64_t value) { return value < 1 || value > kLimit; })) {
      fail("kernel sizes, strides and dilations must be from 1 to {}, not {}", kLimit,
           shape_text(*values));
    }
  }
}

}  // namespace

Dims windowed_shape(const Window& window, bool channels_last, bool ceil_mode, TypeRules& rules) {
  check_window(window);
  rules.require_rank(0, window.rank() + 2);
  Dims shape = rules.input(0).shape;
  for (int i = 0; i < window.rank(); ++i) {
    Dim& size = shape[i + (channels_last ? 1 : 2)];
    const Dim& before = window.pads_before[i];
    const int64_t stride = window.strides[i];
    const int64_t reach = (window.size[i] - 1) * window.dilations[i] + 1;
    rules.require_at_most(0, min(before, window.pads_after[i]), "zero and the padding");
    const Dim padded = size + before + window.pads_after[i];
    rules.require_at_most(ceil_mode ? reach - stride + 1 : reach, padded,
                          "the sizes of the window and of the padded input");
    Dim last = ceil_mode ? ceil_div(padded - reach, stride) : floor_div(padded - reach, stride);
    if (ceil_mode) last = if_negative(last * stride - size - before, last, last - 1);
    size = last + 1;
  }
  return shape;
}

Types infer(const Conv& op, TypeRules& rules) {
  rules.require_real(0);
  rules.require_same_dtype(0, 1);
  rules.require_rank(1, op.window.rank() + 2);
  if (op.groups < 1) fail("the number of groups must be positive, not {}", op.groups);
  Dims shape = windowed_shape(op.window, op.channels_last, false, rules);
  const Dims filter = rules.input(1).shape;
  Dim& channels = op.channels_last ? shape.back() : shape[1];
  rules.require_equal(channels, filter[1] * op.groups, "the channels of the input and the filter");
  rules.require_equal(filter[0], floor_div(filter[0], op.groups) * op.groups,
                      "the output channels and a multiple of the groups");
  for (int i = 0; i < op.window.rank(); ++i) {
    rules.require_equal(filter[i + 2], op.window.size[i], "the sizes of the filter and the kernel");
  }
  channels = filter[0];
  return {{rules.input(0).dtype, shape}};
}

Types infer(const Pool& op, TypeRules& rules) {
  rules.require_real(0);
  return {{rules.input(0).dtype, windowed_shape(op.window, op.channels_last, op.ceil_mode, rules)}};
}

Value conv(const Conv& op, Value x, Value filter, Value bias) {
  const Value y = x.graph().add(op, {x, filter});
  if (!bias) return y;
  x.graph().require(Relation::kEqual, bias.type().size(), filter.dim(0),
                    "the length of the bias and the output channels");
  return y + along_axis(bias, op.channels_last ? -1 : 1, y.rank());
}

Value pool(const Pool& op, Value x) { return x.graph().add(op, {x}); }

}  // namespace kiln
