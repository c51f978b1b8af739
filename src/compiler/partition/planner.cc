#include "compiler/partition/planner.h"

#include <algorithm>
#include <utility>

#include "common/op_defs/random.h"
#include "compiler/ir/structure.h"
#include "compiler/partition/quantity.h"
#include "compiler/partition/reasons.h"
#include "compiler/partition/split_table.h"
#include "compiler/partition/strategies.h"
#include "compiler/partition/user_plan.h"

namespace kiln::partition {
namespace {

constexpr int kMostRevisions = 12;
/// A model that is this much tables is taken for a recommender.
constexpr double kTableShare = 0.8;
/// How much of the largest device one shard of a table may take.
constexpr double kShardShare = 0.9;
/// Tables below this share of the largest device pack well enough whole.
constexpr double kSmallestSplit = 1.0 / 8;
/// Estimates ignore fusion and work in place, so a model that is over by this much may yet fit.
constexpr double kBenefitOfDoubt = 1.5;

double weight_bytes(const Problem& problem, bool only_tables) {
  std::vector<bool> counts(problem.tensors.size(), !only_tables);
  for (const Problem::Node& node : problem.nodes) {
    if (node.table != kNone) counts[node.table] = true;
  }
  double total = 0;
  for (size_t i = 0; i < counts.size(); ++i) {
    const Problem::Tensor& tensor = problem.tensors[i];
    if (counts[i] && tensor.is_weight && !tensor.readers.empty()) total += tensor.bytes;
  }
  return total;
}

bool reads_replaceable_table(const Node& node) {
  const Value table = looked_up_table(node);
  return table && table.match<Input>();
}

bool draws_from_seed(const Node& node) {
  const auto* random = node.op().as<Random>();
  return (random && random->has_seed) ||
         std::ranges::any_of(node.regions(), [](const auto& region) {
           return std::ranges::any_of(std::as_const(*region), draws_from_seed);
         });
}

}  // namespace

Planner::Planner(Model model, const Config& config, const std::vector<Target>& targets)
    : model_(std::move(model)), config_(config), targets_(targets) {
  make_cost_model(config.strategy == Strategy::kUser ? Grain::kNodes : Grain::kFusions);
  if (try_strategy()) return;
  while (split_a_table()) {
    make_cost_model(Grain::kFusions);
    if (try_strategy()) return;
  }
  make_cost_model(Grain::kNodes);
  if (try_strategy()) return;

  no_fit_ = "the model does not fit the devices: " + explain_no_fit(costs_.problem);
  if (std::ranges::any_of(model_.graph, reads_replaceable_table)) {
    no_fit_ += "; note that a replaceable table is never split";
  }
  for (Problem::Device& device : costs_.problem.devices) {
    device.memory =
        std::min<double>(device.memory * kBenefitOfDoubt, static_cast<double>(kUnlimited));
  }
  if (!try_strategy()) throw Error(no_fit_);
}

void Planner::make_cost_model(Grain grain) {
  dependencies_.emplace(model_.graph, [&](const Node& node) {
    return std::ranges::none_of(targets_,
                                [&](const Target& each) { return each.refusal(node).has_value(); });
  });
  costs_ = build_cost_model(*dependencies_, targets_, model_.weights, grain);
  costs_.problem.contexts = config_.contexts;
  devices_ = costs_.problem.devices;
}

bool Planner::split_a_table() {
  const Value table = largest_table(model_.graph);
  double total = 0;
  for (const Problem::Device& device : devices_) total += device.memory;
  const double most = std::ranges::max(devices_, {}, &Problem::Device::memory).memory;
  const double bytes = table ? table.constant()->byte_size() : 0;
  if (bytes < most * kSmallestSplit || weight_bytes(costs_.problem, false) > total) return false;
  split_table(table, std::max<int64_t>(bytes / (most * kShardShare) + 1, 2));
  return true;
}

Strategy Planner::choose_strategy() const {
  if (config_.strategy != Strategy::kAuto) return config_.strategy;
  const Problem& problem = costs_.problem;
  const auto differs = [&](const Target& each) {
    return each.spec.backend != targets_[0].spec.backend || each.filter != targets_[0].filter;
  };
  if (std::ranges::any_of(targets_, differs)) return Strategy::kSupport;
  if (const std::optional<Plan> plan = plan_by_memory(problem); plan && plan->size() == 1) {
    return Strategy::kMemory;
  }
  if (weight_bytes(problem, true) > kTableShare * weight_bytes(problem, false)) {
    return Strategy::kTables;
  }
  return config_.saturate > 0 && config_.stages == 0 ? Strategy::kMemory : Strategy::kBalanced;
}

std::optional<Plan> Planner::run_strategy() {
  const Problem& problem = costs_.problem;
  if (strategy_ == Strategy::kSupport) return plan_by_support(problem);
  if (strategy_ == Strategy::kMemory) return plan_by_memory(problem);
  if (strategy_ == Strategy::kTables) return plan_tables(problem);
  return plan_balanced(problem, config_.stages > 0 ? config_.stages : problem.device_count());
}

bool Planner::try_strategy() {
  strategy_ = choose_strategy();
  std::vector<const PartitionSpec*> specs;
  if (strategy_ == Strategy::kUser) {
    UserPlan user = plan_as_written(config_, costs_, targets_, model_.node_names);
    plan_ = std::move(user.plan);
    specs = std::move(user.specs);
  } else if (std::optional<Plan> plan = run_strategy()) {
    plan_ = *std::move(plan);
  } else {
    return false;
  }
  if (config_.saturate > 0) replicate_on_idle_devices(costs_.problem, config_.saturate, plan_);
  verify_plan(costs_.problem, plan_);
  describe(specs);
  return true;
}

void Planner::describe(const std::vector<const PartitionSpec*>& specs) {
  const Problem& problem = costs_.problem;
  LoadEstimator scales(problem);
  assignments_.clear();
  for (int index = 0; index < std::ssize(plan_); ++index) {
    Assignment& each = assignments_.emplace_back(Assignment{.part = plan_[index]});
    if (strategy_ == Strategy::kUser) {
      each.spec = specs[index];
      each.name = each.spec->name;
      each.reason = "the device file asks for it";
    } else {
      each.name = plan_.size() == 1 ? "main" : fmt::format("part{}", index);
      each.reason = reason_for(plan_, index, strategy_, costs_, targets_);
      const auto entry = std::ranges::find(config_.partitions, each.name, &PartitionSpec::name);
      if (entry != config_.partitions.end()) {
        each.spec = &*entry;
        each.part.replicas = entry->replicas;
      }
    }
    for (const int device : each.part.devices) {
      each.seconds.push_back(scales.load(each.part, device).seconds);
      for (const int node : each.part.nodes) {
        each.scratch = std::max(each.scratch, problem.work(node, device, each.part.form).scratch);
      }
    }
  }
}

Pieces Planner::cut() const {
  std::vector<std::vector<const Node*>> parts;
  for (const Assignment& each : assignments_) {
    std::vector<const Node*>& nodes = parts.emplace_back();
    for (const int node : each.part.nodes) {
      nodes.insert(nodes.end(), costs_.members[node].begin(), costs_.members[node].end());
    }
    const bool is_copied = each.part.devices.size() > 1;
    if (!model_.state.empty() && (assignments_.size() > 1 || is_copied)) {
      fail("a package that trains must lie whole on one device, but this one would need {}: {}",
           is_copied ? "copies" : "a cut", assignments_[assignments_.size() > 1].reason);
    }
    for (const Node* node : nodes) {
      if (!is_copied || !draws_from_seed(*node)) continue;
      fail("partition '{}' cannot be copied, since each copy of {} would repeat its seed's numbers",
           each.name, node->origin().text());
    }
  }
  return extract(*dependencies_, parts, model_.state);
}

bool Planner::confirm(const std::vector<Load>& real) {
  std::vector<Load> loads(devices_.size());
  for (size_t index = 0; index < plan_.size(); ++index) {
    for (const int device : plan_[index].devices) loads[device] = loads[device] + real[index];
  }
  const std::vector<Load> estimates = LoadEstimator(costs_.problem).loads(plan_);
  std::string excess;
  for (int index = 0; index < std::ssize(devices_); ++index) {
    const Problem::Device& limits = devices_[index];
    if (loads[index].fits(limits)) continue;
    excess += explain_excess(index, loads[index]);
    // The margin grows, in case each new plan proves short in a new way.
    const int64_t margin = limits.memory / 200 * revisions_ * revisions_;
    Problem::Device& device = costs_.problem.devices[index];
    if (const int64_t over = loads[index].memory - limits.memory; over > 0) {
      device.memory = std::min(device.memory, estimates[index].memory - over) - margin;
    }
    if (const int64_t over = loads[index].inputs - limits.input_limit; over > 0) {
      device.input_limit = std::min(device.input_limit, estimates[index].inputs - over);
    }
  }
  if (excess.empty()) {
    for (const PartitionSpec& spec : config_.partitions) {
      if (strategy_ == Strategy::kUser ||
          std::ranges::count(assignments_, &spec, &Assignment::spec))
        continue;
      config_.fail_at(spec.line, "there is no partition '{}'; the flow made '{}' to '{}'",
                      spec.name, assignments_.front().name, assignments_.back().name);
    }
    return true;
  }

  const Plan last = plan_;
  const auto is_same = [](const Part& a, const Part& b) {
    return a.nodes == b.nodes && a.devices == b.devices && a.form == b.form;
  };
  if (++revisions_ <= kMostRevisions && try_strategy() &&
      !std::ranges::equal(last, plan_, is_same)) {
    return false;
  }
  throw Error(no_fit_.empty() ? "the model does not fit the devices:" + excess : no_fit_);
}

std::string Planner::explain_excess(int index, const Load& load) const {
  const Problem& problem = costs_.problem;
  LoadEstimator scales(problem);
  std::string names;
  std::pair<int64_t, int> largest = {-1, 0};
  for (const Assignment& each : assignments_) {
    if (std::ranges::count(each.part.devices, index) == 0) continue;
    names += fmt::format("{}'{}'", names.empty() ? "" : ", ", each.name);
    if (each.spec) names += fmt::format(" ({})", config_.place(each.spec->line));
    for (const int node : each.part.nodes) {
      largest = std::max(largest, {scales.load_alone(node, index).memory, node});
    }
  }
  const Problem::Device& device = devices_[index];
  if (load.memory <= device.memory) {
    return fmt::format("\n  '{}' would need {} inputs for {}, and its limit is {}", device.name,
                       load.inputs, names, device.input_limit);
  }
  return fmt::format(
      "\n  '{}' would need {} for {}, and has {}; the largest there is {}, and the most that any "
      "device has is {}",
      device.name, bytes_text(load.memory), names, bytes_text(device.memory),
      problem.nodes[largest.second].name,
      bytes_text(std::ranges::max(devices_, {}, &Problem::Device::memory).memory));
}

}  // namespace kiln::partition
