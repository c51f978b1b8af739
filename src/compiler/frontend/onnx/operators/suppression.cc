#include "compiler/ops/suppression.h"

#include "compiler/frontend/onnx/node_context.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/shape.h"

namespace kiln::frontend::onnx {
namespace {

Values non_max_suppression(const NodeContext& node) {
  Graph& graph = node.graph();
  const auto scalar_input = [&](int index, Value fallback) {
    const Value given = node.optional_input(index);
    return given ? reshape(given, {}) : fallback;
  };
  const int64_t format = node.get_int("center_point_box", 0);
  if (format != 0 && format != 1) fail("center_point_box must be 0 or 1, but is {}", format);
  const NonMaxSuppression op{format == 1, {{graph.new_size("the number of selected boxes")}}};
  return {
      graph.add(op, {node.input(0), node.input(1), scalar_input(2, scalar(graph, 0, DType::kInt64)),
                     scalar_input(3, scalar(graph, 0, DType::kFloat32)), scalar_input(4, {})})};
}

}  // namespace

Operators suppression_operators() { return {{"NonMaxSuppression", 10, non_max_suppression}}; }

}  // namespace kiln::frontend::onnx
