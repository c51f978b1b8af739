#include <cstdint>

#include "compiler/frontend/onnx/arguments.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/sizes.h"

// Operators that cut or extend a tensor along its axes.

namespace kiln::frontend::onnx {
namespace {

/// The part of one axis that a slice takes. `start` means nothing if `count` is 0.
struct Cut {
  Dim start;
  Dim count;
};

/// Each bound is clamped only on the side where it would add elements, which keeps sizes simple.
Cut cut_forward(const Dim& size, Dim start, const Dim& end, const Dim& step) {
  // x[n - 1:] is x[-1:], even for an empty axis.
  if (start == size - 1) start = -1;
  const Dim first = start == -kMaxSize ? 0 : if_negative(start, max(start + size, 0), start);
  const Dim stop =
      end == kMaxSize || end == size ? size : if_negative(end, end + size, min(end, size));
  if (stop == size && provably_at_most(start, -1)) {
    return {first, ceil_div(first == 0 ? size : min(-start, size), step)};
  }
  const Dim length = first == 0 && provably_at_most(0, end) ? stop : max(stop - first, 0);
  return {first, ceil_div(length, step)};
}

Cut cut_backward(const Dim& size, const Dim& start, const Dim& end, const Dim& distance) {
  const Dim first = start == -1 || start == kMaxSize
                        ? size - 1
                        : min(if_negative(start, max(start + size, 0), start), size - 1);
  const Dim stop = end == -kMaxSize ? -1 : if_negative(end, max(end + size, -1), end);
  return {first, ceil_div(max(first - stop, 0), distance)};
}

Cut cut(Graph& graph, const Dim& size, const Dim& start, Dim end, const Dim& step) {
  if (step == 0) fail("a step is 0");
  graph.require(Relation::kAtMost, 1, max(step, -step), "a step cannot be 0{}");
  // Exporters also write "to the end" as the largest int32.
  if (end == INT32_MAX && !size.is_constant()) {
    graph.require(
        Relation::kAtMost, size, end,
        "the slice's end was taken to mean the end of its axis, but that axis has the size {a}");
    end = kMaxSize;
  }
  const Cut forward = cut_forward(size, start, end, step);
  const Cut backward = cut_backward(size, start, end, -step);
  return {if_negative(step, backward.start, forward.start),
          if_negative(step, backward.count, forward.count)};
}

/// Slice's arguments became inputs at opset 10. The retired DynamicSlice always had them so.
template <int kInputsSince>
Values import_slice(const NodeContext& node) {
  const Value x = node.input(0);
  const std::optional<Ints> named = find_ints(node, {"axes", 3, kInputsSince});
  const Dims starts = get_sizes(node, {"starts", 1, kInputsSince},
                                named ? std::optional(std::ssize(*named)) : std::nullopt);
  const int64_t count = std::ssize(starts);
  const Dims ends = get_sizes(node, {"ends", 2, kInputsSince}, count);
  const Ints axes = distinct_axes(named.value_or(axis_range(0, count)), x.rank());
  const Dims steps = find_sizes(node, {"steps", 4, 1}, count).value_or(Dims(count, 1));
  if (ends.size() != count || axes.size() != count || steps.size() != count) {
    fail("starts, ends, axes and steps must be equally long, but have {}, {}, {} and {} elements",
         count, ends.size(), axes.size(), steps.size());
  }

  const Slice whole{Dims(x.rank(), 0), Dims(x.rank(), 1), x.shape()};
  Slice op = whole;
  for (int64_t i = 0; i < count; ++i) {
    const Cut part = cut(node.graph(), x.dim(axes[i]), starts[i], ends[i], steps[i]);
    op.starts[axes[i]] = part.count == 0 ? 0 : part.start;
    op.steps[axes[i]] = steps[i];
    op.shape[axes[i]] = part.count;
  }
  if (op.starts == whole.starts && op.steps == whole.steps && op.shape == whole.shape) return {x};
  return {node.graph().add(op, {x})};
}

Dims split_lengths(const NodeContext& node, const Dim& size) {
  const auto parts = node.find<int64_t>("num_outputs");
  const auto given =
      find_sizes(node, {"split", 1, node.optional_input(1) ? 1 : 13}, node.output_count());
  if (given && !given->empty()) {
    if (parts) fail("'split' and 'num_outputs' exclude each other");
    return *given;
  }
  const int count = node.output_count();
  if (count == 0 || parts.value_or(count) != count) {
    fail("cannot split into {} parts for {} outputs", parts.value_or(count), count);
  }
  if (node.opset() < 18) return Dims(count, floor_div(size, count));
  const Dim usual = ceil_div(size, count);
  Dims lengths(count, usual);
  lengths.back() = size - usual * (count - 1);
  return lengths;
}

Values import_split(const NodeContext& node) {
  const Value x = node.input(0);
  const int64_t axis = node.get_int("axis", 0);
  const Dims lengths = split_lengths(node, x.dim(axis));
  if (lengths.size() != node.output_count()) {
    fail("'split' has {} lengths for {} outputs", lengths.size(), node.output_count());
  }
  Dims starts = {0};
  for (const Dim& length : lengths) starts.push_back(starts.back() + length);
  node.graph().require(Relation::kEqual, starts.back(), x.dim(axis),
                       "the sum of the parts and the size of the axis");
  Values parts;
  for (size_t i = 0; i < lengths.size(); ++i) {
    parts.push_back(slice(x, axis, starts[i], lengths[i]));
  }
  return parts;
}

Value pad_fill(const NodeContext& node) {
  if (node.opset() < 11) return scalar_like(node.input(0), node.get_float("value", 0));
  const Value fill = node.optional_input(2);
  return fill && fill.type().size() != 0 ? reshape(fill, {}) : Value();
}

Values import_pad(const NodeContext& node) {
  const Value x = node.input(0);
  using Mode = Pad::Mode;
  const auto mode = node.get_choice<Mode>("mode", "constant",
                                          {{"constant", Mode::kConstant},
                                           {"edge", Mode::kEdge},
                                           {"reflect", Mode::kReflect},
                                           {"wrap", Mode::kWrap}});
  const Ints axes =
      distinct_axes(find_ints(node, {"axes", 3, 18}).value_or(axis_range(0, x.rank())), x.rank());
  const Dims pads =
      get_sizes(node, {node.opset() < 2 ? "paddings" : "pads", 1, 11}, 2 * std::ssize(axes));
  if (pads.size() != 2 * axes.size()) {
    fail("'pads' has {} elements, but {} axes need {}", pads.size(), axes.size(), 2 * axes.size());
  }
  Dims before(x.rank(), 0);
  Dims after(x.rank(), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    before[axes[i]] = pads[i];
    after[axes[i]] = pads[i + axes.size()];
  }
  const Value fill = pad_fill(node);
  return {pad(x, before, after, mode, mode == Mode::kConstant ? fill : Value())};
}

Values import_center_crop_pad(const NodeContext& node) {
  const Value x = node.input(0);
  const Dims sizes = read_sizes(node.input(1));
  const Ints axes = distinct_axes(node.get_ints("axes", axis_range(0, x.rank())), x.rank());
  if (sizes.size() != axes.size()) {
    fail("'shape' has {} sizes for {} axes", sizes.size(), axes.size());
  }
  Dims before(x.rank(), 0);
  Dims after(x.rank(), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    // The odd element is added or removed at the end.
    const Dim growth = sizes[i] - x.dim(axes[i]);
    before[axes[i]] = if_negative(growth, -floor_div(-growth, 2), floor_div(growth, 2));
    after[axes[i]] = growth - before[axes[i]];
  }
  return {pad(x, before, after)};
}

/// Retired. `border` is (left, top, right, bottom), and `scale` the (height, width) to keep.
Values import_crop(const NodeContext& node) {
  Value x = node.input(0);
  const auto border = node.get<Ints>("border");
  const Ints kept = node.get_ints("scale");
  if (x.rank() != 4 || border.size() != 4 || (!kept.empty() && kept.size() != 2)) {
    fail("needs an input of rank 4, four borders, and a scale of two sizes or none");
  }
  for (const int i : {0, 1}) {
    const int axis = 2 + i;
    const Dim start = border[1 - i];
    x = slice(x, axis, start, kept.empty() ? x.dim(axis) - start - border[3 - i] : kept[i]);
  }
  return {x};
}

Values import_gather(const NodeContext& node) {
  return {gather(node.input(0), node.input(1), node.get_int("axis", 0))};
}

}  // namespace

Operators slice_operators() {
  return {
      {"CenterCropPad", 18, import_center_crop_pad},
      {"Crop", 1, import_crop},
      {"DynamicSlice", 1, import_slice<1>},
      {"Gather", 1, import_gather},
      {"Pad", 1, import_pad},
      {"Slice", 1, import_slice<10>},
      {"Split", 1, import_split},
  };
}

}  // namespace kiln::frontend::onnx
