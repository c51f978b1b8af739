#include "kernels/plugin/kernels.h"

#include <memory>

#include "common/plugins/definition.h"
#include "common/plugins/invocation.h"

namespace kiln {
namespace {

/// What the plugin calls one of an instruction's buffers.
struct Place {
  int32_t role;
  int64_t index;
};

void add_places(std::vector<Place>& places, int32_t role, size_t count) {
  for (size_t index = 0; index < count; ++index)
    places.push_back({role, static_cast<int64_t>(index)});
}

class CustomKernel {
 public:
  CustomKernel(CustomGrad op, bool is_gradient, const kiln_plugin_operator& definition)
      : op_(std::move(op)),
        is_gradient_(is_gradient),
        definition_(definition),
        attributes_(op_.forward, definition) {
    if (is_gradient && !definition.gradient) fail("it no longer has a gradient");
    add_places(inputs_, KILN_PLUGIN_INPUT, definition.input_count);
    add_places(is_gradient ? inputs_ : outputs_, KILN_PLUGIN_OUTPUT, definition.output_count);
    if (is_gradient) add_places(inputs_, KILN_PLUGIN_OUTPUT_GRADIENT, definition.output_count);
    for (const CustomGrad::Result& result : op_.results) {
      outputs_.push_back({KILN_PLUGIN_INPUT_GRADIENT, result.input});
    }
  }

  /// The plugin may have been rebuilt since the package was compiled.
  void check_operands(const Instruction& instruction, const Executable& executable) const {
    if (instruction.inputs.size() != inputs_.size() ||
        instruction.outputs.size() != outputs_.size()) {
      fail("its number of operands has changed since the package was compiled");
    }
    const auto type_of = [&](int buffer) {
      if (buffer == Instruction::kAbsent) return std::optional<DType>();
      if (executable.buffers[buffer].is_container) fail("it takes only tensors");
      return std::optional(executable.buffers[buffer].dtype);
    };
    const auto first = inputs_.empty() ? std::nullopt : type_of(instruction.inputs[0]);
    const auto check = [&](const Place& place, int buffer) {
      const bool is_value = place.role == KILN_PLUGIN_INPUT || place.role == KILN_PLUGIN_OUTPUT;
      const bool is_input =
          place.role == KILN_PLUGIN_INPUT || place.role == KILN_PLUGIN_INPUT_GRADIENT;
      const auto operands = is_input ? inputs_of(definition_) : outputs_of(definition_);
      if (static_cast<size_t>(place.index) >= operands.size())
        fail("it has no input {}", place.index);
      const kiln_plugin_operand& operand = operands[place.index];
      const uint32_t flag = is_value ? KILN_PLUGIN_SAVED : KILN_PLUGIN_DIFFERENTIABLE;
      if (is_gradient_ && !has_flag(operand, flag) && buffer == Instruction::kAbsent) return;
      check_operand_type(operand, is_input ? "input" : "output", type_of(buffer), first);
    };
    for (size_t i = 0; i < inputs_.size(); ++i) check(inputs_[i], instruction.inputs[i]);
    for (size_t i = 0; i < outputs_.size(); ++i) check(outputs_[i], instruction.outputs[i]);
  }

  void run(KernelCall& call) const {
    Workspace& workspace = call.workspace();
    const auto count = static_cast<int64_t>(TensorTable::size_for(definition_));
    const TensorTable tensors(definition_, workspace.scratch<kiln_plugin_tensor>(count));
    const auto set = [&](const Place& place, const TensorView& view) {
      tensors.set(place.role, place.index, view.dtype, view.shape, view.data);
    };
    for (int i = 0; i < call.input_count(); ++i) {
      if (call.has_input(i)) set(inputs_[i], call.input(i));
    }
    for (int i = 0; i < call.output_count(); ++i) set(outputs_[i], call.output(i));
    const auto describe = [&] {
      return fmt::format("the {} of plugin '{}' failed", is_gradient_ ? "gradient" : "kernel",
                         op_.forward.plugin);
    };
    with_context(describe, [&] {
      invoke_kernel(definition_, is_gradient_ ? definition_.gradient : definition_.run, attributes_,
                    tensors, workspace);
    });
  }

 private:
  CustomGrad op_;
  bool is_gradient_;
  const kiln_plugin_operator& definition_;
  AttributeTable attributes_;
  std::vector<Place> inputs_;
  std::vector<Place> outputs_;
};

}  // namespace

Kernel prepare_custom(const Instruction& instruction, const Executable& executable,
                      const Plugins& plugins) {
  // A `Custom` reads as a `CustomGrad` that has no results.
  const auto op = from_attributes<CustomGrad>(instruction.attributes);
  const Custom& forward = op.forward;
  const std::string name = operator_text(forward.domain, forward.name, forward.version);
  const PluginOperator* found = plugins.find(forward.domain, forward.name, forward.version);
  if (!found || found->definition->version != forward.version) {
    fail(
        "the package needs the operator {} from plugin '{}', and no plugin that was given has it; "
        "pass its library with --plugin or plugins=",
        name, forward.plugin);
  }
  return with_context([&] { return fmt::format("{} of plugin '{}'", name, found->plugin); },
                      [&]() -> Kernel {
                        const auto kernel = std::make_shared<const CustomKernel>(
                            op, instruction.kernel == CustomGrad::kName, *found->definition);
                        kernel->check_operands(instruction, executable);
                        return [kernel](KernelCall& call) { kernel->run(call); };
                      });
}

}  // namespace kiln
