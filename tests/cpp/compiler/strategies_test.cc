#include "compiler/partition/strategies.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <random>
#include <set>

namespace kiln::partition {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

struct Sketch {
  std::vector<int> producers;
  int64_t weights = 0;
  int64_t result = 0;
  double seconds = 1e-3;
  /// A kind of device that lacks it.
  int unsupported = kNone;
  bool is_lookup = false;
};

/// Kind `k` is `k + 1` times slower than kind 0. A node that nothing reads is an output.
Problem make_problem(const std::vector<Sketch>& nodes, std::vector<Problem::Device> devices) {
  Problem problem{.devices = std::move(devices)};
  const auto add_tensor = [&](int64_t bytes, bool is_weight) {
    problem.tensors.push_back({bytes, is_weight});
    return static_cast<int>(problem.tensors.size()) - 1;
  };
  for (const Sketch& sketch : nodes) {
    Problem::Node node{"node " + std::to_string(problem.node_count())};
    for (const int each : std::set(sketch.producers.begin(), sketch.producers.end())) {
      node.inputs.push_back(problem.nodes[each].outputs[0]);
    }
    node.inputs.push_back(add_tensor(sketch.weights, true));
    if (sketch.is_lookup) node.table = node.inputs.back();
    node.outputs = {add_tensor(sketch.result, false)};
    for (int kind = 0; kind < 3; ++kind) {
      const Work work{kind != sketch.unsupported, sketch.seconds * (kind + 1)};
      node.work.push_back({work, work});
    }
    problem.add(std::move(node));
  }
  for (Problem::Tensor& tensor : problem.tensors) tensor.is_model_output = tensor.readers.empty();
  return problem;
}

std::vector<Sketch> chain(const std::vector<int64_t>& weights) {
  std::vector<Sketch> nodes;
  for (const int64_t bytes : weights) {
    const int last = static_cast<int>(nodes.size()) - 1;
    nodes.push_back({last < 0 ? std::vector<int>() : std::vector{last}, bytes});
  }
  return nodes;
}

std::vector<Problem::Device> sized(const std::vector<int64_t>& memories) {
  std::vector<Problem::Device> devices;
  for (const int64_t memory : memories) {
    devices.push_back({"d" + std::to_string(devices.size()), 0, memory});
  }
  return devices;
}

Plan checked(const Problem& problem, const std::optional<Plan>& plan) {
  verify_plan(problem, plan.value());
  EXPECT_TRUE(LoadEstimator(problem).fits(*plan));
  return *plan;
}

Problem random_problem(std::mt19937& random, int node_count, int device_count) {
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
  std::vector<Sketch> nodes;
  int64_t total = 0;
  for (int i = 0; i < node_count; ++i) {
    Sketch& node = nodes.emplace_back(Sketch{{}, below(4'000'000), 1 + below(1'000'000)});
    for (int64_t n = i > 0 ? below(3) : 0; n > 0; --n) {
      node.producers.push_back(i - 1 - below(std::min(i, 6)));
    }
    node.seconds = 1e-5 * (1 + below(300));
    node.is_lookup = below(4) == 0;
    total += node.weights + node.result;
  }
  std::vector<Problem::Device> devices;
  for (int i = 0; i < device_count; ++i) {
    devices.push_back({"d", static_cast<int>(below(2)), total / device_count + below(total),
                       kUnlimited, 1e9 * (1 + below(3))});
  }
  return make_problem(nodes, devices);
}

/// The least bottleneck of all the ways to give each device one part, with no cycle among them.
double best_by_exhaustion(const Problem& problem) {
  LoadEstimator scales(problem);
  double best = std::numeric_limits<double>::infinity();
  std::vector<int> stage_of(problem.nodes.size());
  const auto judge = [&] {
    Plan plan(problem.devices.size());
    for (int node = 0; node < problem.node_count(); ++node) {
      plan[stage_of[node]].nodes.push_back(node);
    }
    std::vector<int> devices(plan.size());
    std::iota(devices.begin(), devices.end(), 0);
    do {
      double worst = 0;
      for (size_t stage = 0; stage < plan.size() && worst < best; ++stage) {
        if (plan[stage].nodes.empty()) continue;
        const Load load = scales.load(plan[stage], devices[stage]);
        worst = load.fits(problem.devices[devices[stage]]) ? std::max(worst, load.seconds) : best;
      }
      best = std::min(best, worst);
    } while (std::ranges::next_permutation(devices).found);
  };
  const auto assign = [&](const auto& self, int node) -> void {
    if (node == problem.node_count()) return judge();
    int first = 0;
    for (const int input : problem.nodes[node].inputs) {
      const int producer = problem.tensors[input].producer;
      if (producer != kNone) first = std::max(first, stage_of[producer]);
    }
    for (stage_of[node] = first; stage_of[node] < problem.device_count(); ++stage_of[node]) {
      self(self, node + 1);
    }
  };
  assign(assign, 0);
  return best;
}

TEST(Footprint, CountsWhatEntersLeavesAndLivesInside) {
  const Problem problem = make_problem(
      {{{}, 1, 10}, {{0}, 2, 100}, {{1}, 4, 1000}, {{0, 2}, 8, 10000}, {{3}, 16, 5}}, sized({0}));
  const Footprint footprint = LoadEstimator(problem).footprint(std::vector{1, 2, 3});
  EXPECT_EQ(footprint.weights, 14);
  EXPECT_EQ(footprint.inputs, 10);
  EXPECT_EQ(footprint.input_count, 1);
  EXPECT_EQ(footprint.outputs, 10000);
  EXPECT_EQ(footprint.activations, 1100);
  EXPECT_EQ(load_of(footprint, {.packing = 6, .scratch = 90}, {}, 2).memory, 20 + 2 * 11200);
}

TEST(Flows, BalancedIsWithinATenthOfExhaustiveSearch) {
  std::mt19937 random(1);
  double worst = 1;
  for (int round = 0; round < 150; ++round) {
    const Problem problem = random_problem(random, 5 + round % 5, 2 + round % 2);
    const double best = best_by_exhaustion(problem);
    if (std::isinf(best)) continue;
    const Plan plan = checked(problem, plan_balanced(problem, problem.device_count()));
    const Load busiest = std::ranges::max(LoadEstimator(problem).loads(plan), {}, &Load::seconds);
    worst = std::max(worst, busiest.seconds / best);
  }
  RecordProperty("worst_ratio", std::to_string(worst));
  EXPECT_LE(worst, 1.1);
}

TEST(Flows, EveryFlowRespectsEveryLimit) {
  std::mt19937 random(2);
  int planned = 0;
  for (int round = 0; round < 27; ++round) {
    Problem problem = random_problem(random, 1 + round * round / 3, 1 + round % 9);
    problem.contexts = 1 + round % 2;
    if (round % 3 == 0) problem.devices[0].input_limit = 4;
    for (std::optional<Plan> plan : {plan_by_support(problem), plan_by_memory(problem),
                                     plan_balanced(problem, 4), plan_tables(problem)}) {
      if (!plan) continue;
      ++planned;
      replicate_on_idle_devices(problem, problem.device_count(), *plan);
      checked(problem, plan);
    }
  }
  EXPECT_GT(planned, 80);
}

TEST(Flows, SupportGathersIndependentFallbacksInOnePart) {
  const Problem problem = make_problem({{}, {{0}, 0, 0, 0, 0}, {{1}}, {{0}, 0, 0, 0, 0}, {{2, 3}}},
                                       {{"gpu", 0}, {"cpu", 1}});
  const Plan plan = checked(problem, plan_by_support(problem));
  ASSERT_EQ(plan.size(), 3);
  EXPECT_THAT(plan[1].nodes, ElementsAre(1, 3));
  EXPECT_THAT(plan[2].devices, ElementsAre(0));
}

TEST(Flows, MemoryTakesDevicesInWhateverOrderFits) {
  const Problem problem = make_problem(chain({45, 15, 15, 15}), sized({20, 20, 20, 52, 20}));
  const Plan plan = checked(problem, plan_by_memory(problem));
  ASSERT_EQ(plan.size(), 4);
  EXPECT_THAT(plan[0].devices, ElementsAre(3));
}

TEST(Flows, MemoryReturnsToADeviceIfItMust) {
  const Problem problem = make_problem(chain({4, 9, 6}), sized({10, 9}));
  EXPECT_EQ(checked(problem, plan_by_memory(problem)).size(), 3);
}

TEST(Flows, TheFastFormIsGivenUpWhereMemoryIsShort) {
  Problem problem = make_problem(chain({10, 10}), sized({15, 40}));
  for (Problem::Node& node : problem.nodes) node.work[0][kFast] = {true, 0.9e-3, 20};
  for (const Part& part : checked(problem, plan_balanced(problem, 2))) {
    EXPECT_EQ(part.form, part.devices[0] == 0 ? kSmall : kFast);
  }
}

TEST(Flows, TablesAreSpreadAndTheDensePartIsCopied) {
  std::vector<Sketch> nodes(8, {{}, int64_t{256} << 20, 1000, 1e-4, kNone, true});
  nodes.push_back({{0, 1, 2, 3, 4, 5, 6, 7}, 1 << 20, 10});
  const Problem problem = make_problem(nodes, sized(std::vector<int64_t>(4, 1 << 30)));
  const Plan plan = checked(problem, plan_tables(problem));
  ASSERT_EQ(plan.size(), 5);
  for (int i = 0; i < 4; ++i) EXPECT_EQ(plan[i].nodes.size(), 2);
  EXPECT_THAT(plan[4].devices, ElementsAre(0, 1, 2, 3));
}

TEST(Flows, SpareDevicesTakeWholeCopies) {
  const Problem problem = make_problem(chain({10, 10}), sized({10, 10, 10, 10, 10, 5}));
  Plan plan = checked(problem, plan_by_memory(problem));
  replicate_on_idle_devices(problem, 6, plan);
  EXPECT_THAT(plan[0].devices, ElementsAre(0, 2));
  EXPECT_THAT(plan[1].devices, ElementsAre(1, 3));
}

TEST(Flows, AMisfitIsExplained) {
  const Problem too_large = make_problem(chain({5, 30}), sized({10, 20}));
  EXPECT_FALSE(plan_by_memory(too_large));
  EXPECT_EQ(explain_no_fit(too_large),
            "node 1 needs 30 bytes, but the most that any device has for it is 20 bytes, on 'd1'");
  EXPECT_THAT(explain_no_fit(make_problem(chain({8, 8, 8}), sized({10, 9}))),
              HasSubstr("node 2 needs 8 bytes, but after the nodes before it the most that any "
                        "device has left is 2 bytes"));
}

}  // namespace
}  // namespace kiln::partition
