#include "compiler/frontend/onnx/operators/conditional.h"

#include "compiler/frontend/branch_builder.h"
#include "compiler/ops/control_flow.h"

namespace kiln::frontend::onnx {
namespace {

std::string_view branch_name(bool truth) { return truth ? "then_branch" : "else_branch"; }

Values import_if(const NodeContext& node) { return import_conditional(node, {}); }

}  // namespace

Values import_conditional(const NodeContext& node, const Continuation& continuation) {
  const auto build = [&](Region& region, bool truth) {
    return node.scope().import_subgraph(node, branch_name(truth), region, {}, continuation);
  };
  const auto name = [](bool truth) { return fmt::format("its {}", branch_name(truth)); };
  return build_branches(node.scope().region(), as_condition(node.input(0)), {build, name},
                        continuation);
}

Operators conditional_operators() { return {{"If", 1, import_if}}; }

}  // namespace kiln::frontend::onnx
