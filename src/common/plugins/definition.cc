#include "common/plugins/definition.h"

#include <algorithm>
#include <set>
#include <string>

#include "common/base/error.h"
#include "common/plugins/plugins.h"

namespace kiln {
namespace {

constexpr int kTypeCodes = 64;

bool is_named(const char* name) { return name != nullptr && *name != '\0'; }

bool allows(const kiln_plugin_operand& operand, int code) {
  return (operand.types & KILN_PLUGIN_TYPE(code)) != 0;
}

void check_operand(const kiln_plugin_operand& operand, bool is_input) {
  if (!is_named(operand.name)) fail("an operand has no name");
  if (operand.types == 0) fail("'{}' allows no element type", operand.name);
  for (int code = 0; code < kTypeCodes; ++code) {
    if (allows(operand, code) && dtype_from_code(code).value_or(DType::kString) == DType::kString) {
      fail("'{}' allows the element type {}, which plugins cannot use", operand.name, code);
    }
  }
  const uint32_t known = KILN_PLUGIN_SAME_TYPE | KILN_PLUGIN_DIFFERENTIABLE | KILN_PLUGIN_SAVED |
                         (is_input ? KILN_PLUGIN_OPTIONAL : 0);
  if (const uint32_t unknown = operand.flags & ~known) {
    fail("'{}' cannot have the flags {:#x}", operand.name, unknown);
  }
}

void check_attribute(const kiln_plugin_attribute& attribute) {
  const bool is_scalar = attribute.type >= KILN_PLUGIN_ATTRIBUTE_FLOAT &&
                         attribute.type <= KILN_PLUGIN_ATTRIBUTE_STRING;
  const bool is_list = attribute.type >= KILN_PLUGIN_ATTRIBUTE_FLOATS &&
                       attribute.type <= KILN_PLUGIN_ATTRIBUTE_STRINGS;
  if (!is_scalar && !is_list) {
    fail("attribute '{}' has the unknown type {}", attribute.name, attribute.type);
  }
  if (attribute.required != 0) return;
  bool is_whole = (is_list || attribute.count == 1) && (attribute.values || attribute.count == 0);
  if (is_whole && (attribute.type == KILN_PLUGIN_ATTRIBUTE_STRING ||
                   attribute.type == KILN_PLUGIN_ATTRIBUTE_STRINGS)) {
    const std::span texts(static_cast<const char* const*>(attribute.values), attribute.count);
    is_whole = std::ranges::count(texts, nullptr) == 0;
  }
  if (!is_whole) fail("attribute '{}' is not required, but has no default", attribute.name);
}

void check_operator(const kiln_plugin_operator& op) {
  if (op.version < 1) fail("versions start at 1");
  if (!op.shapes || !op.run) fail("it has no {}", op.run ? "shape rule" : "kernel");
  if (op.output_count == 0 || !op.outputs) fail("it has no outputs");
  if (op.input_count > 0 && !op.inputs) fail("its inputs are NULL");
  if (op.attribute_count > 0 && !op.attributes) fail("its attributes are NULL");
  for (const kiln_plugin_operand& input : inputs_of(op)) check_operand(input, true);
  for (const kiln_plugin_operand& output : outputs_of(op)) check_operand(output, false);
  std::set<std::string_view> names;
  for (const kiln_plugin_attribute& attribute : attributes_of(op)) {
    if (!is_named(attribute.name)) fail("an attribute has no name");
    if (!names.insert(attribute.name).second) fail("it has two attributes '{}'", attribute.name);
    check_attribute(attribute);
  }
  const auto is_differentiable = [](const kiln_plugin_operand& operand) {
    return has_flag(operand, KILN_PLUGIN_DIFFERENTIABLE);
  };
  if (op.gradient && (std::ranges::none_of(inputs_of(op), is_differentiable) ||
                      std::ranges::none_of(outputs_of(op), is_differentiable))) {
    fail("it has a gradient, so an input and an output must be KILN_PLUGIN_DIFFERENTIABLE");
  }
}

}  // namespace

void check_plugin(const kiln_plugin& plugin) {
  if (plugin.interface_version < 1 || plugin.interface_version > KILN_PLUGIN_VERSION) {
    fail(
        "it was built for version {} of the plugin interface, and this Kiln has version {}; "
        "rebuild it with this Kiln's <kiln/plugin.h>",
        plugin.interface_version, KILN_PLUGIN_VERSION);
  }
  if (!is_named(plugin.name)) fail("it has no name");
  if (plugin.operator_count == 0 || !plugin.operators) fail("it has no operators");
  for (size_t i = 0; i < plugin.operator_count; ++i) {
    const kiln_plugin_operator* op = plugin.operators[i];
    if (!op || !is_named(op->domain) || !is_named(op->name)) {
      fail("its operator {} lacks a domain or a name", i);
    }
    with_context([&] { return operator_text(*op); }, [&] { check_operator(*op); });
  }
}

void check_operand_type(const kiln_plugin_operand& operand, std::string_view role,
                        std::optional<DType> dtype, std::optional<DType> first) {
  if (!dtype) {
    if (has_flag(operand, KILN_PLUGIN_OPTIONAL)) return;
    fail("{} '{}' is missing", role, operand.name);
  }
  if (!allows(operand, static_cast<int>(*dtype))) {
    std::string allowed;
    for (int code = 0; code < kTypeCodes; ++code) {
      if (!allows(operand, code)) continue;
      allowed += fmt::format("{}{}", allowed.empty() ? "" : " or ", dtype_name(DType(code)));
    }
    fail("{} '{}' is {}, but must be {}", role, operand.name, dtype_name(*dtype), allowed);
  }
  if (has_flag(operand, KILN_PLUGIN_SAME_TYPE) && first && dtype != first) {
    fail("{} '{}' is {}, but must be {}, as the first input is", role, operand.name,
         dtype_name(*dtype), dtype_name(*first));
  }
}

}  // namespace kiln
