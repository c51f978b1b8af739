#pragma once

#include "common/op_defs/window.h"
#include "compiler/frontend/onnx/node_context.h"

// The attributes that ONNX's convolutions and poolings share. `x` is [batch, channels, spatial...].

namespace kiln::frontend::onnx {

enum class AutoPad : uint8_t { kExplicit, kValid, kSameUpper, kSameLower };

AutoPad read_auto_pad(const NodeContext& node);

/// Throws unless `x` has a spatial axis.
int spatial_rank(Value x);
Dims spatial_shape(Value x);

/// The number of input cells from a window's first tap to its last, along a spatial axis.
int64_t window_span(const Window& window, int axis);

/// How many whole windows fit along each axis of an image of these spatial sizes.
Dims window_positions(const Window& window, const Dims& image);

/// An attribute with `count` entries from `least` up, which are all `least` if it is absent.
Ints read_per_axis(const NodeContext& node, std::string_view name, int count, int64_t least);

/// The window's size from `kernel_shape` and from the filter, which must agree. A pooling has no
/// filter.
Ints read_window_size(const NodeContext& node, Value x, Value filter = {});

/// Reads `strides`, `dilations` and `pads`, and leaves `auto_pad` to the caller.
Window read_explicit_window(const NodeContext& node, Ints size);

/// The whole window, with `auto_pad` resolved against the sizes of `x`.
Window read_window(const NodeContext& node, Value x, Value filter = {});

/// `read_window` and `group`.
Conv read_conv(const NodeContext& node, Value x, Value filter);

/// `read_window` and `ceil_mode`.
Pool read_pool(const NodeContext& node, Value x, Pool::Fn fn);
/// The same, and `count_include_pad`.
Pool read_average_pool(const NodeContext& node, Value x);

}  // namespace kiln::frontend::onnx
