#pragma once

#include <optional>
#include <string_view>

#include "compiler/frontend/onnx/node_context.h"

// What the attention operators of com.microsoft share.

namespace kiln::frontend::onnx {

void refuse_if(bool is_used, std::string_view feature);

/// Attribute `scale`, in which zero stands for the default.
std::optional<float> read_scale(const NodeContext& node);

/// The rows of a table of cosines or sines for [batch, length] positions, with an axis for the
/// heads at `head_axis`.
Value angles_at(Value table, Value positions, int head_axis);

}  // namespace kiln::frontend::onnx
