#include <gmock/gmock.h>

#include <algorithm>

#include "common/base/convert.h"
#include "compiler/backends/builtin.h"
#include "compiler/driver/pipeline.h"
#include "compiler/ir/printer.h"
#include "compiler/ir/verifier.h"
#include "compiler/lower/emit.h"
#include "compiler/lower/sharing.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/shape.h"
#include "compiler/passes/fold.h"
#include "kiln/runner.h"

namespace kiln {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

Value dynamic_matrix(Graph& graph, const std::string& name) {
  const Dim rows = graph.facts().new_symbol("rows", "axis 0 of '" + name + "'", {});
  return graph.add_input({DType::kFloat32, {rows, 2}}, name, {{rows}});
}

TEST(Graph, PrintsOneLineForEachNode) {
  Graph graph;
  graph.set_outputs({transpose(dynamic_matrix(graph, "x"), {1, 0})});
  EXPECT_EQ(to_text(graph),
            "%0 = input() {sizes=rows} : float32[rows, 2] \"x\"\n"
            "%1 = transpose(%0) {perm=[1, 0]} : float32[2, rows]\n"
            "return(%1)\n");
}

TEST(Graph, VerifierCatchesAStaleTypeAndAnUnboundSize) {
  Graph stale;
  const Value x = dynamic_matrix(stale, "x");
  const Value wide = stale.add_input({DType::kFloat64, {3}});
  stale.set_outputs({-x});
  verify_graph(stale);
  stale.replace_uses(x, wide);
  EXPECT_THROW(verify_graph(stale), std::logic_error);

  Graph unbound;
  unbound.set_outputs({expand(unbound.add_input({}), {unbound.new_size("a size")})});
  EXPECT_THROW(verify_graph(unbound), std::logic_error);
}

TEST(Schedule, VerifierCatchesAnOperandThatWasOverwritten) {
  Graph graph;
  const Value shared = -dynamic_matrix(graph, "x");
  graph.set_outputs({exp(shared) + shared});
  Schedule schedule = make_schedule(graph);
  reuse_in_place(schedule);
  verify_schedule(schedule);
  schedule.buffers[schedule.steps[1].outputs[0]].owner = schedule.steps[0].outputs[0];
  EXPECT_THROW(verify_schedule(schedule), std::logic_error);
}

TEST(Schedule, AChainTakesTwoSlotsHoweverLong) {
  Graph graph;
  Value x = dynamic_matrix(graph, "x");
  for (int i = 0; i < 20; ++i) x = reshape(transpose(x, {1, 0}), x.shape());
  graph.set_outputs({x});
  Schedule schedule = make_schedule(graph);
  make_views(schedule);
  const Executable executable = emit(schedule, graph.facts());
  EXPECT_EQ(std::ranges::count(executable.slots, Slot::Home::kArena, &Slot::home), 2);
  EXPECT_EQ(executable.routines[0].instructions.size(), 20);
}

/// A device that cannot negate, with passes of its own.
class PickyBackend final : public Backend {
 public:
  PickyBackend() : Backend(compiler_registry().at("reference")) {}

  bool supports(const Node& node) const override { return !node.op().as<Unary>(); }
  void edit(GraphPipeline& pipeline) const override {
    pipeline = {{"note", [this](Graph&) { log += "graph "; }}};
  }
  void edit(SchedulePipeline& pipeline) const override {
    pipeline.push_back({"note", [this](Schedule&) { log += "schedule"; }});
  }

  mutable std::string log;
};

TEST(Backend, ListsEveryNodeThatItCannotRun) {
  Graph graph;
  Value x = dynamic_matrix(graph, "x");
  for (const char* name : {"first", "second"}) {
    graph.set_origin({name, "Neg"});
    x = -x;
  }
  graph.set_outputs({x});
  EXPECT_THAT([&] { optimize(graph, PickyBackend()); },
              ThrowsMessage<Error>(AllOf(HasSubstr("'first' (Neg)"), HasSubstr("'second' (Neg)"))));
}

TEST(Backend, OverridesBothPipelines) {
  frontend::ImportedModel model{std::make_unique<Graph>(fold_small), {"y"}};
  Graph& graph = *model.graph;
  const Value a = dynamic_matrix(graph, "a");
  graph.set_outputs({concat({a, dynamic_matrix(graph, "b")}, 1)});
  const PickyBackend backend;
  optimize(graph, backend);
  const Runner runner(make_package(lower(model, backend)));
  EXPECT_EQ(backend.log, "graph schedule");

  const Tensor row = to_tensor<float>({1, 2}).reshaped({1, 2});
  EXPECT_THAT(to_vector<float>(runner.run({{"a", row}, {"b", row}}).at("y").tensor()),
              testing::ElementsAre(1, 2, 1, 2));
  const NamedData conflicting = {{"a", row}, {"b", Tensor(DType::kFloat32, {3, 2})}};
  EXPECT_THAT([&] { runner.run(conflicting); },
              ThrowsMessage<Error>(HasSubstr("axis 0 of 'a' is 1 and axis 0 of 'b' is 3")));
}

}  // namespace
}  // namespace kiln
