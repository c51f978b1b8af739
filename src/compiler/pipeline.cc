#include "compiler/pipeline.h"

#include <cstdlib>

#include "backends/cpu/cpu_backend.h"
#include "backends/reference/reference_backend.h"
#include "ir/printer.h"
#include "ir/structure.h"
#include "ir/verifier.h"
#include "lower/emit.h"
#include "lower/sharing.h"
#include "package/contents.h"
#include "passes/cleanup.h"
#include "passes/fold.h"
#include "passes/fold_affine.h"
#include "passes/hoist_slices.h"
#include "passes/layout.h"
#include "passes/recognize.h"
#include "passes/simplify.h"

namespace kiln {
namespace {

void decompose_unsupported(Graph& graph, const Backend& backend) {
  rewrite(graph, {Rule([&](Node& node) -> Values {
            if (!node.op().has_decomposition() || backend.supports(node)) return {};
            return {node.op().decomposed(node.inputs())};
          })});
}

GraphPipeline graph_pipeline(const Backend& backend) {
  const Pass<Graph> prune{"remove_dead_code", remove_dead_code};
  const Pass<Graph> merge{"merge_common_subexpressions", merge_common_subexpressions};
  const Pass<Graph> tidy{"simplify", simplify};
  const auto wants_channels_last = [&](const Node& node) {
    return backend.wants_channels_last(node);
  };
  GraphPipeline pipeline = {
      prune,
      merge,
      tidy,
      merge,
      {"recognize", recognize},
      {"decompose", [&](Graph& graph) { decompose_unsupported(graph, backend); }},
      tidy,
      {"hoist_slices", hoist_slices},
      {"fold_affine", fold_affine},
      {"layout", [=](Graph& graph) { use_channels_last(graph, wants_channels_last); }},
      tidy,
      merge,
  };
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
  pass.run(graph);
}

void run_pass(const Pass<Schedule>& pass, Schedule& schedule) {
  for (Schedule::Step& step : schedule.steps) {
    for (Schedule& region : step.regions) run_pass(pass, region);
  }
  pass.run(schedule);
}

/// An input's dynamic axes keep their declared names, whatever they were found to equal.
Anchor make_anchor(const std::string& name, Anchor::Direction direction, Value value) {
  const Type& type = value.type();
  Anchor anchor{name, direction, type.kind, type.optional, type.dtype, type.key_dtype};
  const auto input = value.match<Input>();
  for (int axis = 0; type.is_tensor() && axis < type.rank(); ++axis) {
    const Dim& size = type.dim(axis);
    anchor.shape.push_back(
        size.is_constant()
            ? Axis{size.offset()}
            : Axis{Axis::kDynamic, (input ? input->op.type.dim(axis) : size).text()});
  }
  return anchor;
}

}  // namespace

std::unique_ptr<Backend> make_backend(const CompileOptions& options) {
  if (options.backend == "cpu") return std::make_unique<CpuBackend>(options.favor_size);
  if (options.backend == "reference") return std::make_unique<ReferenceBackend>();
  fail("there is no backend '{}'; the backends are 'cpu' and 'reference'", options.backend);
}

void optimize(Graph& graph, const Backend& backend) {
  // Switches for those who work on Kiln itself: see docs/architecture.md.
  const bool verifies_each = std::getenv("KILN_VERIFY_PASSES") != nullptr;
  const bool prints_each = std::getenv("KILN_PRINT_PASSES") != nullptr;
  const auto inspect = [&](std::string_view stage) {
    if (prints_each) fmt::print(stderr, "--- after {}\n{}", stage, to_text(graph));
    if (verifies_each) verify_graph(graph);
  };
  inspect("import");
  for (const Pass<Graph>& pass : graph_pipeline(backend)) {
    run_pass(pass, graph);
    inspect(pass.name);
  }
  verify_graph(graph);
  backend.check(graph);
}

Package lower(onnx::ImportedModel& model, const Backend& backend) {
  Graph& graph = *model.graph;
  run_pass(Pass<Graph>{"own_constants", own_constants}, graph);
  Schedule schedule = make_schedule(graph);
  for (const Pass<Schedule>& pass : schedule_pipeline(backend)) {
    run_pass(pass, schedule);
    verify_schedule(schedule);
  }

  auto contents = std::make_shared<PackageContents>();
  Program& program = contents->programs.emplace_back(Program{"main"});
  for (const Value input : graph.inputs()) {
    program.inputs.push_back(static_cast<int>(contents->anchors.size()));
    contents->anchors.push_back(make_anchor(input.name(), Anchor::Direction::kInput, input));
  }
  for (size_t i = 0; i < model.output_names.size(); ++i) {
    program.outputs.push_back(static_cast<int>(contents->anchors.size()));
    contents->anchors.push_back(
        make_anchor(model.output_names[i], Anchor::Direction::kOutput, graph.outputs()[i]));
  }
  const Executable& executable = contents->executables.emplace_back(emit(schedule, graph.facts()));
  contents->partitions.push_back({"main", std::string(backend.device()),
                                  std::string(backend.name()), nominal_memory(executable)});
  return Package(std::move(contents));
}

}  // namespace kiln
