#include "compiler/ops/window.h"

#include <algorithm>

#include "compiler/ir/type_rules.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/linear_shapes.h"
#include "compiler/ops/shape.h"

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

/// Which windows may reach past the padding.
enum class Overhang : uint8_t { kNone, kOnlyWindow, kLastWindow };

Dim window_count(const Window& window, int axis, const Dim& size, Overhang overhang,
                 TypeRules& rules) {
  const Dim& before = window.pads_before[axis];
  const Dim& after = window.pads_after[axis];
  const int64_t stride = window.strides[axis];
  const int64_t reach = (window.size[axis] - 1) * window.dilations[axis] + 1;
  rules.require_at_most(0, min(before, after), "the padding cannot be negative, but is {b}");
  // Where one cell of input is enough to fill a window, the count keeps its simpler form.
  if (overhang == Overhang::kOnlyWindow &&
      (stride == 1 || (before + after).constant().value_or(reach) + 1 >= reach)) {
    overhang = Overhang::kNone;
  }
  const Dim padded = size + before + after;
  rules.require_at_most(overhang == Overhang::kNone ? reach : reach - stride + 1, padded,
                        "the sizes of the window and of the padded input");
  if (overhang != Overhang::kLastWindow) {
    const Dim whole = floor_div(padded - reach, stride) + 1;
    return overhang == Overhang::kNone ? whole : max(whole, 1);
  }
  // No window may start in the padding at the end.
  Dim count = ceil_div(padded - reach, stride) + 1;
  if (provably_at_most(after + stride, reach)) return count;
  return if_negative((count - 1) * stride - size - before, count, count - 1);
}

Dims windowed_shape(const Window& window, bool channels_last, Overhang overhang, TypeRules& rules) {
  check_window(window);
  rules.require_rank(0, window.rank() + 2);
  Dims shape = rules.input(0).shape;
  for (int axis = 0; axis < window.rank(); ++axis) {
    Dim& size = shape[axis + (channels_last ? 1 : 2)];
    size = window_count(window, axis, size, overhang, rules);
  }
  return shape;
}

}  // namespace

Dims pooled_shape(const Window& window, bool channels_last, bool ceil_mode, TypeRules& rules) {
  return windowed_shape(window, channels_last,
                        ceil_mode ? Overhang::kLastWindow : Overhang::kOnlyWindow, rules);
}

Dims convolved_shape(const Conv& op, TypeRules& rules) {
  rules.require_rank(1, op.window.rank() + 2);
  if (op.groups < 1) fail("the number of groups must be positive, not {}", op.groups);
  Dims shape = windowed_shape(op.window, op.channels_last, Overhang::kNone, rules);
  const Dims filter = rules.input(1).shape;
  Dim& channels = op.channels_last ? shape.back() : shape[1];
  rules.require_equal(channels, filter[1] * op.groups, "the channels of the input and the filter");
  rules.require_equal(filter[0], floor_div(filter[0], op.groups) * op.groups,
                      "the output channels and a multiple of the groups");
  for (int i = 0; i < op.window.rank(); ++i) {
    rules.require_equal(filter[i + 2], op.window.size[i], "the sizes of the filter and the kernel");
  }
  channels = filter[0];
  return shape;
}

Types infer(const Conv& op, TypeRules& rules) {
  rules.require_real(0);
  rules.require_same_dtype(0, 1);
  return {{rules.input(0).dtype, convolved_shape(op, rules)}};
}

Types infer(const Pool& op, TypeRules& rules) {
  rules.require_real(0);
  return {{rules.input(0).dtype, pooled_shape(op.window, op.channels_last, op.ceil_mode, rules)}};
}

Value conv(const Conv& op, Value x, Value filter, Value bias) {
  const Value y = x.graph().add(op, {x, filter});
  if (!bias) return y;
  x.graph().require(Relation::kEqual, bias.type().size(), filter.dim(0),
                    "the length of the bias and the output channels");
  return y + along_axis(bias, op.channels_last ? -1 : 1, y.rank());
}

Value pool(const Pool& op, Value x) { return x.graph().add(op, {x}); }

Ints channels_last_order(int rank) {
  Ints order = axis_range(0, rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Value to_channels_last(Value x) { return transpose(x, channels_last_order(x.rank())); }

Value to_channels_first(Value x) {
  return transpose(x, inverse_permutation(channels_last_order(x.rank())));
}

}  // namespace kiln
