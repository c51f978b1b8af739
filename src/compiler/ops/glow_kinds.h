#pragma once

#include <span>
#include <string_view>

namespace kiln {

/// One of Glow's kinds of nodes, and an operator that it stands for.
struct GlowKind {
  std::string_view name;
  /// Empty if no operator is of that kind.
  std::string_view op_type;
};

/// The kinds that ONNX has under another name, or not at all. Each has an entry for each of its
/// operators. Device files and `float_kinds` both take these names.
std::span<const GlowKind> glow_kinds();

}  // namespace kiln
