#include "compiler/frontend/onnx/weights.h"

#include "common/package/checksum.h"

namespace kiln::frontend::onnx {
namespace {

/// The floats that decide shapes, which must be known when compiling.
std::set<std::string_view> settings_of(const GraphProto& graph) {
  std::set<std::string_view> names;
  for (const NodeProto& node : graph.nodes) {
    if ((node.op_type == "Resize" || node.op_type == "Upsample") && !node.inputs.empty()) {
      names.insert(node.inputs.begin() + 1, node.inputs.end());
    }
  }
  return names;
}

bool is_empty(const WeightChoice& choice) { return choice.names.empty() && !choice.all; }

}  // namespace

void define_weights(Scope& scope, const ImportOptions& options, ImportedModel& model) {
  if (is_empty(options.replaceable) && is_empty(options.lifted)) return;
  const std::set<std::string_view> settings = settings_of(scope.model().graph());
  std::set<std::string> seen;
  for (const TensorProto& initializer : scope.model().graph().initializers) {
    const std::string name(initializer.name);
    if (!seen.insert(name).second || options.frozen_inputs.contains(name)) continue;
    const Tensor value = scope.model().tensor(initializer);
    const bool is_learned = is_float(value.dtype()) && !value.shape().empty() && value.size() > 0 &&
                            !settings.contains(name);
    const auto is_in = [&](const WeightChoice& choice) {
      return choice.names.contains(name) || (choice.all && is_learned);
    };
    const bool is_state = is_in(options.lifted);
    if (!is_state && !is_in(options.replaceable)) {
      model.fixed_weights[name] = tensor_checksum(value);
      continue;
    }
    const Type type{value.dtype(), to_dims(value.shape())};
    scope.define(initializer.name, is_state ? model.graph->add_input(type, name)
                                            : model.graph->add_invariant_input(type, name));
    model.weights.push_back({name, value, is_state});
  }
}

}  // namespace kiln::frontend::onnx
