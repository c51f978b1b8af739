#pragma once

#include <string>
#include <string_view>
#include <vector>

// The names in `QuantizeOptions::float_kinds`, which are ONNX's or Glow's.

namespace kiln {

/// Whether it is one of Glow's node kinds that ONNX has under another name, or not at all.
bool is_glow_kind(std::string_view kind);

/// Whether any of `kinds` stands for this ONNX operator.
bool names_operator(const std::vector<std::string>& kinds, std::string_view op_type);

}  // namespace kiln
