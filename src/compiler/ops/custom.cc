#include "compiler/ops/custom.h"

#include <deque>

#include "common/plugins/definition.h"
#include "common/plugins/invocation.h"
#include "compiler/ir/type_rules.h"

namespace kiln {
namespace {

std::optional<DType> dtype_if_any(const std::optional<ShapeExchange::Operand>& operand) {
  return operand ? std::optional(operand->dtype) : std::nullopt;
}

std::string inputs_text(const TypeRules& rules) {
  std::string text;
  for (int i = 0; i < rules.input_count(); ++i) {
    if (rules.has_input(i)) text += (text.empty() ? "" : " and ") + rules.input(i).text();
  }
  return text.empty() ? "no inputs" : text;
}

}  // namespace

Types infer(const Custom& op, TypeRules& rules) {
  const kiln_plugin_operator& definition = *op.definition;
  const auto require = [&](Relation relation, const Dim& a, const Dim& b, std::string_view what) {
    relation == Relation::kEqual ? rules.require_equal(a, b, what)
                                 : rules.require_at_most(a, b, what);
  };
  ShapeExchange shapes{ShapeExchange::Operands(definition.input_count),
                       ShapeExchange::Operands(definition.output_count), require};
  for (int i = 0; i < std::ssize(shapes.inputs); ++i) {
    if (rules.has_input(i)) shapes.inputs[i] = {rules.input(i).dtype, rules.input(i).shape};
    check_operand_type(definition.inputs[i], "input", dtype_if_any(shapes.inputs[i]),
                       dtype_if_any(shapes.inputs[0]));
  }
  const auto first = shapes.inputs.empty() ? std::nullopt : dtype_if_any(shapes.inputs[0]);

  Types types;
  with_context(
      [&] {
        return fmt::format("the shape rule of plugin '{}', for {}", op.plugin, inputs_text(rules));
      },
      [&] {
        invoke_shape_rule(definition, AttributeTable(op, definition), shapes);
        for (const auto& output : shapes.outputs) {
          const kiln_plugin_operand& declared = definition.outputs[types.size()];
          if (!output) fail("it does not set output '{}'", declared.name);
          check_operand_type(declared, "output", output->dtype, first);
          for (const Dim& size : output->shape) {
            rules.require_at_most(
                0, size,
                fmt::format("a size of output '{}' cannot be negative, but is {{b}}",
                            declared.name));
          }
          types.push_back({output->dtype, output->shape});
        }
      });
  return types;
}

Types infer(const CustomGrad& op, TypeRules& /*rules*/) {
  Types types;
  for (const CustomGrad::Result& result : op.results) types.push_back({result.dtype, result.shape});
  return types;
}

std::optional<double> custom_operations(const Node& node,
                                        FunctionRef<int64_t(const Dim&)> size_of) {
  const auto* op = node.op().as<Custom>();
  if (!op || !op->definition->cost) return std::nullopt;
  const kiln_plugin_operator& definition = *op->definition;
  std::vector<kiln_plugin_tensor> memory(TensorTable::size_for(definition));
  const TensorTable tensors(definition, memory.data());
  std::deque<Ints> shapes;
  const auto describe = [&](int32_t role, const Values& values) {
    for (int i = 0; i < std::ssize(values); ++i) {
      if (!values[i]) continue;
      Ints& shape = shapes.emplace_back();
      for (const Dim& size : values[i].shape()) shape.push_back(size_of(size));
      tensors.set(role, i, values[i].dtype(), shape, nullptr);
    }
  };
  describe(KILN_PLUGIN_INPUT, node.inputs());
  describe(KILN_PLUGIN_OUTPUT, node.outputs());
  return with_context(
      [&] { return fmt::format("{}: the cost of plugin '{}'", node.origin().text(), op->plugin); },
      [&] { return invoke_cost(definition, AttributeTable(*op, definition), tensors); });
}

}  // namespace kiln
