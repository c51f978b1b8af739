#include "compiler/frontend/onnx/window_attributes.h"

#include "common/base/integer.h"
#include "compiler/frontend/errors.h"
#include "compiler/frontend/expect.h"
#include "compiler/frontend/onnx/arguments.h"
#include "compiler/frontend/onnx/scope.h"
#include "compiler/frontend/remedy.h"

namespace kiln::frontend::onnx {
namespace {

/// The padding that makes an axis of `size` cells give ceil(size / stride) results.
Dim same_padding(const Dim& size, int64_t stride, int64_t span) {
  const Dim total = (ceil_div(size, Dim(stride)) - 1) * stride + span - size;
  // Leaving out a needless `max` lets a dynamic size cancel in the result's shape.
  return span >= stride ? total : max(total, 0);
}

}  // namespace

AutoPad read_auto_pad(const NodeContext& node) {
  if (node.get_string("auto_pad", "").empty()) return AutoPad::kExplicit;
  return node.get_choice<AutoPad>("auto_pad", "NOTSET",
                                  {{"NOTSET", AutoPad::kExplicit},
                                   {"VALID", AutoPad::kValid},
                                   {"SAME_UPPER", AutoPad::kSameUpper},
                                   {"SAME_LOWER", AutoPad::kSameLower}});
}

int spatial_rank(Value x) {
  if (x.rank() < 3) {
    fail("the input must be [batch, channels, spatial...], but is {}", x.type().text());
  }
  return x.rank() - 2;
}

Dims spatial_shape(Value x) {
  const Dims& shape = x.shape();
  return {shape.end() - spatial_rank(x), shape.end()};
}

int64_t window_span(const Window& window, int axis) {
  return checked_add(checked_mul(window.size[axis] - 1, window.dilations[axis]), 1);
}

Dims window_positions(const Window& window, const Dims& image) {
  Dims positions;
  for (int axis = 0; axis < window.rank(); ++axis) {
    const Dim padded = image[axis] + window.pads_before[axis] + window.pads_after[axis];
    positions.push_back(floor_div(padded - window_span(window, axis), window.strides[axis]) + 1);
  }
  return positions;
}

Ints read_per_axis(const NodeContext& node, std::string_view name, int count, int64_t least) {
  Ints values = node.get_ints(name);
  if (values.empty()) values.assign(count, least);
  if (std::ssize(values) != count) {
    fail("attribute '{}' must have {} entries, but is {}", name, count, shape_text(values));
  }
  for (const int64_t value : values) {
    if (value < least || value > kMaxSize) {
      fail("attribute '{}' must have entries from {} to 2^48, but is {}", name, least,
           shape_text(values));
    }
  }
  return values;
}

Ints read_window_size(const NodeContext& node, Value x, Value filter) {
  const int rank = spatial_rank(x);
  if (filter && filter.rank() != x.rank()) {
    fail("the filter {} and the input {} differ in rank", filter.type().text(), x.type().text());
  }
  if (node.get_ints("kernel_shape").empty()) {
    if (!filter) fail("attribute 'kernel_shape' is missing");
    const std::optional<Ints> size = to_ints(spatial_shape(filter));
    if (!size) {
      refuse_with(
          remedy_for_sizes(spatial_shape(filter), node.scope().region()),
          fmt::format(
              "without attribute 'kernel_shape', the filter {} must have fixed spatial sizes",
              filter.type().text()));
    }
    if (product(*size) == 0) fail("the filter {} has an empty window", filter.type().text());
    return *size;
  }
  Ints size = read_per_axis(node, "kernel_shape", rank, 1);
  with_context([] { return "attribute 'kernel_shape'"; }, [&] { checked_element_count(size); });
  for (int axis = 0; filter && axis < rank; ++axis) {
    node.graph().require(Relation::kEqual, filter.dim(2 + axis), size[axis],
                         "the filter's size and 'kernel_shape'");
  }
  return size;
}

Window read_explicit_window(const NodeContext& node, Ints size) {
  Window window{.size = std::move(size)};
  const int rank = window.rank();
  window.strides = read_per_axis(node, "strides", rank, 1);
  window.dilations = read_per_axis(node, "dilations", rank, 1);
  const Ints pads = read_per_axis(node, "pads", 2 * rank, 0);
  window.pads_before.assign(pads.begin(), pads.begin() + rank);
  window.pads_after.assign(pads.begin() + rank, pads.end());
  return window;
}

Window read_window(const NodeContext& node, Value x, Value filter) {
  Window window = read_explicit_window(node, read_window_size(node, x, filter));
  const AutoPad mode = read_auto_pad(node);
  if (mode == AutoPad::kExplicit) return window;
  // Some exporters also write `pads`, which `auto_pad` overrides.
  for (int axis = 0; axis < window.rank(); ++axis) {
    const Dim total = mode == AutoPad::kValid ? Dim(0)
                                              : same_padding(x.dim(2 + axis), window.strides[axis],
                                                             window_span(window, axis));
    const Dim half = floor_div(total, Dim(2));
    window.pads_before[axis] = mode == AutoPad::kSameUpper ? half : total - half;
    window.pads_after[axis] = total - window.pads_before[axis];
  }
  return window;
}

Conv read_conv(const NodeContext& node, Value x, Value filter) {
  return {.window = read_window(node, x, filter), .groups = positive_attribute(node, "group", 1)};
}

Pool read_pool(const NodeContext& node, Value x, Pool::Fn fn) {
  return {fn, read_window(node, x), node.get_flag("ceil_mode")};
}

Pool read_average_pool(const NodeContext& node, Value x) {
  const bool counts_padding = node.get_flag("count_include_pad");
  return read_pool(node, x, counts_padding ? Pool::Fn::kAverageWithPadding : Pool::Fn::kAverage);
}

}  // namespace kiln::frontend::onnx
