#include "compiler/ops/trace.h"

#include "compiler/frontend/onnx/node_context.h"

namespace kiln::frontend::onnx {
namespace {

/// The identity, with an event at the point where its input is ready.
Values trace(const NodeContext& node) {
  using Phase = TracePoint::Phase;
  const TracePoint point{
      node.get<std::string>("label"),
      node.get_choice<Phase>(
          "phase", "instant",
          {{"instant", Phase::kInstant}, {"begin", Phase::kBegin}, {"end", Phase::kEnd}})};
  node.graph().add_all(point, {node.input(0)});
  return {node.input(0)};
}

}  // namespace

Operators trace_operators() { return {{"Trace", 1, trace, "ai.kiln"}}; }

}  // namespace kiln::frontend::onnx
