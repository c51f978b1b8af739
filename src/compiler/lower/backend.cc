#include "compiler/lower/backend.h"

#include <algorithm>

#include "common/op_defs/trace.h"
#include "compiler/ir/structure.h"

namespace kiln {
namespace {

void list_unsupported(const Backend& backend, const Graph& graph, std::string& list) {
  for (const Node& node : graph) {
    for (const auto& region : node.regions()) list_unsupported(backend, *region, list);
    if (node.op().as<Input>() || node.op().as<Constant>() || node.op().as<Return>()) continue;
    if (node.op().as<TracePoint>() || backend.supports(node)) continue;
    list += fmt::format("\n  {}: {}", node.origin().text(), node.op().name());
    if (node.input(0)) list += " of " + node.input(0).type().text();
  }
}

}  // namespace

std::string Backend::why_unsupported(const Node& node) const {
  return fmt::format("it has no kernel for {}", node.op().name());
}

DevicePerf Backend::perf(int /*index*/, int threads) const { return host_perf(threads, 1); }

NodeCost Backend::cost(const Node& node, const Roofline& roofline) const {
  return {roofline.seconds(node, roofline.operations(node))};
}

void Backend::check(const Graph& graph) const {
  std::string list;
  list_unsupported(*this, graph, list);
  if (!list.empty()) fail("the backend '{}' cannot run these nodes:{}", name(), list);
}

GraphPipeline::iterator find_pass(GraphPipeline& pipeline, std::string_view name) {
  const auto found = std::ranges::find(pipeline, name, &Pass<Graph>::name);
  KILN_ASSERT(found != pipeline.end());
  return found;
}

}  // namespace kiln
