#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "common/base/dtype.h"
#include "kiln/plugin.h"

// Reading and checking what a plugin declares.

namespace kiln {

/// Throws if it is for another version of the interface, or if anything is missing or unknown.
void check_plugin(const kiln_plugin& plugin);

inline auto inputs_of(const kiln_plugin_operator& op) {
  return std::span(op.inputs, op.input_count);
}
inline auto outputs_of(const kiln_plugin_operator& op) {
  return std::span(op.outputs, op.output_count);
}
inline auto attributes_of(const kiln_plugin_operator& op) {
  return std::span(op.attributes, op.attribute_count);
}

inline bool has_flag(const kiln_plugin_operand& operand, uint32_t flag) {
  return (operand.flags & flag) != 0;
}

/// Throws unless the operand allows `dtype`, where input 0 has the type `first`. A null type stands
/// for a tensor that was left out. `role` is "input" or "output".
void check_operand_type(const kiln_plugin_operand& operand, std::string_view role,
                        std::optional<DType> dtype, std::optional<DType> first);

}  // namespace kiln
