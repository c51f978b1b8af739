#pragma once

#include "common/plugins/plugins.h"
#include "compiler/frontend/onnx/node_context.h"

namespace kiln::frontend::onnx {

/// Throws if a plugin defines an operator that Kiln has, in any version.
void check_not_built_in(const Plugins& plugins);

Values import_custom(const NodeContext& node, const PluginOperator& op);

}  // namespace kiln::frontend::onnx
