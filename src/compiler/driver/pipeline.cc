#include "compiler/driver/pipeline.h"

#include <cstdlib>
#include <numeric>

#include "common/base/interrupt.h"
#include "compiler/ir/printer.h"
#include "compiler/ir/verifier.h"
#include "compiler/lower/emit.h"
#include "compiler/lower/hoist.h"
#include "compiler/lower/sharing.h"
#include "compiler/passes/cleanup.h"
#include "compiler/passes/fold.h"
#include "compiler/passes/fold_affine.h"
#include "compiler/passes/hoist_elementwise.h"
#include "compiler/passes/hoist_slices.h"
#include "compiler/passes/layout.h"
#include "compiler/passes/recognize.h"
#include "compiler/passes/reorder_linear.h"
#include "compiler/passes/simplify.h"
#include "compiler/passes/trace_points.h"

namespace kiln {
namespace {

void decompose_unsupported(Graph& graph, const Backend& backend) {
  rewrite(graph, {Rule([&](Node& node) -> Values {
            if (!node.op().has_decomposition() || backend.supports(node)) return {};
            return {node.op().decomposed(node.inputs())};
          })});
}

GraphPipeline neutral_pipeline() {
  const Pass<Graph> merge{"merge_common_subexpressions", merge_common_subexpressions};
  return {{"remove_dead_code", remove_dead_code},
          merge,
          {"simplify", simplify},
          merge,
          {"recognize", recognize}};
}

GraphPipeline graph_pipeline(const Backend& backend) {
  const Pass<Graph> merge{"merge_common_subexpressions", merge_common_subexpressions};
  const Pass<Graph> tidy{"simplify", simplify};
  const auto wants_channels_last = [&](const Node& node) {
    return backend.wants_channels_last(node);
  };
  GraphPipeline pipeline = neutral_pipeline();
  pipeline.insert(
      pipeline.end(),
      {
          {"decompose", [&](Graph& graph) { decompose_unsupported(graph, backend); }},
          tidy,
          {"share_heads", share_heads},
          {"hoist_slices", hoist_slices},
          {"fold_affine", fold_affine},
          {"shrink_pointwise_convs", shrink_pointwise_convs},
          {"layout", [=](Graph& graph) { use_channels_last(graph, wants_channels_last); }},
          tidy,
          {"hoist_elementwise", hoist_elementwise},
          {"merge_linear_layers", merge_linear_layers},
          {"fold_affine", fold_affine},
          {"bypass_traced_transposes", bypass_traced_transposes},
          merge,
      });
  backend.edit(pipeline);
  return pipeline;
}

SchedulePipeline schedule_pipeline(const Backend& backend) {
  SchedulePipeline pipeline = {{"make_views", make_views}, {"reuse_in_place", reuse_in_place}};
  backend.edit(pipeline);
  return pipeline;
}

void run_pass(const Pass<Graph>& pass, Graph& graph) {
  for (Node& node : graph) {
    for (const auto& region : node.regions()) run_pass(pass, *region);
  }
  poll_interrupt();
  pass.run(graph);
}

void run_pass(const Pass<Schedule>& pass, Schedule& schedule) {
  for (Schedule::Step& step : schedule.steps) {
    for (Schedule& region : step.regions) run_pass(pass, region);
  }
  poll_interrupt();
  pass.run(schedule);
}

void run_pipeline(const GraphPipeline& pipeline, Graph& graph) {
  // Switches for those who work on Kiln itself: see docs/architecture.md.
  const bool verifies_each = std::getenv("KILN_VERIFY_PASSES") != nullptr;
  const bool prints_each = std::getenv("KILN_PRINT_PASSES") != nullptr;
  const auto inspect = [&](std::string_view stage) {
    if (prints_each) fmt::print(stderr, "--- after {}\n{}", stage, to_text(graph));
    if (verifies_each) verify_graph(graph);
  };
  inspect("import");
  for (const Pass<Graph>& pass : pipeline) {
    run_pass(pass, graph);
    inspect(pass.name);
  }
}

Executable finish(Schedule schedule, const Graph& graph, const Backend& backend) {
  for (const Pass<Schedule>& pass : schedule_pipeline(backend)) {
    run_pass(pass, schedule);
    verify_schedule(schedule);
  }
  return emit(schedule, graph.facts());
}

/// A result that is an argument is copied, so this needs no step.
Schedule copying(const Graph& graph, const Indices& inputs) {
  Schedule schedule;
  for (const int position : inputs) {
    const Value input = graph.inputs()[position];
    const int index = schedule.arguments.emplace_back(static_cast<int>(schedule.buffers.size()));
    schedule.buffers.push_back({input.type(), input.name(), std::nullopt, index, index});
  }
  schedule.results = schedule.arguments;
  return schedule;
}

Indices count_from(size_t first, size_t count) {
  Indices indices(count);
  std::iota(indices.begin(), indices.end(), first);
  return indices;
}

}  // namespace

std::shared_ptr<Backend> make_backend(const CompileOptions& options, const Registry& registry) {
  const BackendEntry& entry = registry.at(options.backend);
  return entry.make_backend(
      entry, options.favor_size ? LargerWeights::kAtLoad : LargerWeights::kInPackage);
}

void prepare(Graph& graph) { run_pipeline(neutral_pipeline(), graph); }

void optimize(Graph& graph, const Backend& backend) {
  run_pipeline(graph_pipeline(backend), graph);
  verify_graph(graph);
  backend.check(graph);
}

LoweredGraph lower(Graph& graph, const Backend& backend, const Indices& state_inputs) {
  run_pass(Pass<Graph>{"own_constants", own_constants}, graph);
  Hoisted parts{.main = make_schedule(graph),
                .main_arguments = count_from(0, graph.inputs().size())};
  if (has_work_to_hoist(parts.main)) {
    parts = hoist_invariants(parts.main, backend.shares_host_memory());
  }
  LoweredGraph lowered{.main = finish(std::move(parts.main), graph, backend),
                       .main_inputs = parts.main_arguments,
                       .state_inputs = state_inputs};
  for (auto& [schedule, arguments] : parts.loads) {
    lowered.loads.push_back({finish(std::move(schedule), graph, backend), arguments});
  }
  if (!state_inputs.empty()) lowered.initialize = emit(copying(graph, state_inputs), graph.facts());
  return lowered;
}

PackageContents lower(const frontend::ImportedModel& model, const Backend& backend) {
  Graph& graph = *model.graph;
  const size_t inputs = graph.inputs().size();
  Indices state_inputs;
  for (size_t i = 0; i < model.weights.size(); ++i) {
    if (model.weights[i].is_state) state_inputs.push_back(inputs - model.weights.size() + i);
  }
  std::vector<LoweredPart> parts(1);
  LoweredPart& part = parts[0];
  part.lowered = lower(graph, backend, state_inputs);
  part.partition = {"main", backend.device(), backend.name(), nominal_memory(part.lowered.main)};
  part.inputs = count_from(0, inputs);
  return assemble(model, std::move(parts), count_from(inputs, graph.outputs().size()));
}

}  // namespace kiln
