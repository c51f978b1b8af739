#include "compiler/partition/user_plan.h"

#include <algorithm>
#include <map>
#include <set>

#include "compiler/ir/structure.h"
#include "compiler/partition/strategies.h"

namespace kiln::partition {
namespace {

/// By node name, the index of its partition in the file. A whole name outranks a pattern.
std::map<std::string, int> assign_names(const Config& config, const std::set<std::string>& known) {
  std::map<std::string, int> exact;
  std::map<std::string, int> matched;
  for (int index = 0; index < std::ssize(config.partitions); ++index) {
    for (const auto& [name, line] : config.partitions[index].nodes) {
      const bool is_pattern = !known.contains(name) && name.ends_with('*');
      const std::string prefix = is_pattern ? name.substr(0, name.size() - 1) : name;
      const auto matches = [&](auto at) {
        return at != known.end() && (is_pattern ? at->starts_with(prefix) : *at == prefix);
      };
      if (!matches(known.lower_bound(prefix))) {
        config.fail_at(line, "the model has no node '{}'", name);
      }
      for (auto at = known.lower_bound(prefix); matches(at); ++at) {
        const int earlier = (is_pattern ? matched : exact).emplace(*at, index).first->second;
        if (earlier == index) continue;
        config.fail_at(line, "node '{}' is already in partition '{}'", *at,
                       config.partitions[earlier].name);
      }
    }
  }
  exact.merge(matched);
  return exact;
}

/// For each node of the problem, the index of its partition in the file.
std::vector<int> assign_nodes(const Config& config, const CostModel& costs,
                              const std::vector<std::string>& node_names) {
  std::set<std::string> known(node_names.begin(), node_names.end());
  for (const auto& members : costs.members) known.insert(members[0]->origin().name);
  const std::map<std::string, int> named = assign_names(config, known);

  int rest = kNone;
  for (int index = 0; index < std::ssize(config.partitions); ++index) {
    const PartitionSpec& spec = config.partitions[index];
    if (!spec.nodes.empty()) continue;
    if (rest != kNone) {
      config.fail_at(spec.line, "neither '{}' nor '{}' lists nodes, and only one can take the rest",
                     config.partitions[rest].name, spec.name);
    }
    rest = index;
  }

  std::vector<int> indices;
  for (const auto& members : costs.members) {
    const Node& node = *members[0];
    if (const auto found = named.find(node.origin().name); found != named.end()) {
      indices.push_back(found->second);
    } else if (node.op().as<Return>() || node.origin().name.empty()) {
      // The user could not have named it.
      indices.push_back(indices.empty() ? std::max(rest, 0) : indices.back());
    } else if (rest != kNone) {
      indices.push_back(rest);
    } else {
      config.fail_at(config.partitions[0].line,
                     "{} is in no partition; list it, or add a partition without 'nodes' to take "
                     "the rest",
                     node.origin().text());
    }
  }
  return indices;
}

/// Orders the partitions that have nodes, and names a cycle if there is one.
class Sorter {
 public:
  Sorter(const Config& config, const Problem& problem, const std::vector<int>& indices)
      : config_(config), problem_(problem), reads_(config.partitions.size()) {
    for (int node = 0; node < problem.node_count(); ++node) {
      for (const int input : problem.nodes[node].inputs) {
        const int producer = problem.tensors[input].producer;
        if (producer == kNone || indices[producer] == indices[node]) continue;
        reads_[indices[node]].try_emplace(indices[producer], node, producer);
      }
    }
    for (const int index : std::set(indices.begin(), indices.end())) visit(index);
  }

  std::vector<int> order;

 private:
  void visit(int index) {
    if (done_.contains(index)) return;
    if (std::ranges::count(path_, index) > 0) refuse_cycle(index);
    path_.push_back(index);
    for (const auto& [source, nodes] : reads_[index]) visit(source);
    path_.pop_back();
    done_.insert(index);
    order.push_back(index);
  }

  [[noreturn]] void refuse_cycle(int index) {
    path_.erase(path_.begin(), std::ranges::find(path_, index));
    path_.push_back(index);
    std::string steps;
    for (size_t i = 0; i + 1 < path_.size(); ++i) {
      const auto [reader, producer] = reads_[path_[i]].at(path_[i + 1]);
      steps += fmt::format("\n  {} in '{}' reads {} in '{}'", problem_.nodes[reader].name,
                           config_.partitions[path_[i]].name, problem_.nodes[producer].name,
                           config_.partitions[path_[i + 1]].name);
    }
    config_.fail_at(config_.partitions[index].line, "the partitions form a cycle:{}", steps);
  }

  const Config& config_;
  const Problem& problem_;
  /// By partition and by a partition that it reads: one such reader, and its producer.
  std::vector<std::map<int, std::pair<int, int>>> reads_;
  std::vector<int> path_;
  std::set<int> done_;
};

/// Matches logical devices, which are lists of parts, to real ones.
class Matcher {
 public:
  Matcher(const Config& config, const Problem& problem, UserPlan& user)
      : config_(config), problem_(problem), scales_(problem), user_(user) {}

  void run() {
    std::map<int, std::vector<int>> logical;
    std::vector<int> unplaced;
    for (int part = 0; part < std::ssize(user_.plan); ++part) {
      const PartitionSpec& spec = *user_.specs[part];
      for (const int id : spec.logical_ids) logical[id].push_back(part);
      if (spec.logical_ids.empty() && spec.devices.empty()) unplaced.push_back(part);
    }
    std::vector<std::vector<int>> groups;
    for (const auto& [id, parts] : logical) groups.push_back(parts);
    const auto weight = [&](const std::vector<int>& parts) { return load(parts, 0).memory; };
    std::ranges::stable_sort(groups, std::greater(), weight);
    for (const std::vector<int>& parts : groups) place(parts, false);
    std::ranges::stable_sort(unplaced, std::greater(), [&](int part) { return weight({part}); });
    for (const int part : unplaced) place({part}, true);
  }

 private:
  Load load(const std::vector<int>& parts, int device) {
    Load total;
    for (const int part : parts) total = total + scales_.load(user_.plan[part], device);
    return total;
  }

  /// Takes the first device that is free and suits, or failing that, the one with most room.
  void place(const std::vector<int>& parts, bool may_share) {
    const std::vector<Load> held = scales_.loads(user_.plan);
    int best = kNone;
    std::tuple<bool, bool, bool, int64_t> best_merit;
    for (int device = 0; device < problem_.device_count(); ++device) {
      const auto suits = [&](int part) {
        const std::string& backend = user_.specs[part]->backend;
        const auto is_kin = [&](int other) {
          return problem_.devices[other].family == problem_.devices[device].family;
        };
        return (backend.empty() || backend == config_.devices[device].backend) &&
               std::ranges::all_of(user_.plan[part].devices, is_kin);
      };
      const bool is_free = held[device].seconds == 0;
      if (!std::ranges::all_of(parts, suits) || (!is_free && !may_share)) continue;
      const Load total = held[device] + load(parts, device);
      const bool fits = total.fits(problem_.devices[device]);
      const std::tuple merit(total.is_supported, fits, is_free,
                             fits && is_free ? 0 : problem_.devices[device].memory - total.memory);
      if (best == kNone || merit > best_merit) best = device, best_merit = merit;
    }
    if (best == kNone) {
      const PartitionSpec& spec = *user_.specs[parts[0]];
      config_.fail_at(spec.line,
                      "no {}device is left for partition '{}'; each logical ID needs one of its "
                      "own, with the backend of all the partitions that share it",
                      spec.backend.empty() ? "" : spec.backend + " ", spec.name);
    }
    for (const int part : parts) user_.plan[part].devices.push_back(best);
  }

  const Config& config_;
  const Problem& problem_;
  LoadEstimator scales_;
  UserPlan& user_;
};

void check_devices(const Config& config, const CostModel& costs, const std::vector<Target>& targets,
                   const Part& part, const PartitionSpec& spec) {
  for (const int device : part.devices) {
    const Target& target = targets[device];
    if (!target.shares_executables_with(targets[part.devices[0]])) {
      config.fail_at(spec.line, "the copies of partition '{}' must have one backend and options",
                     spec.name);
    }
    for (const int node : part.nodes) {
      if (costs.problem.work(node, device, kSmall).is_supported) continue;
      config.fail_at(spec.line, "partition '{}' is on '{}', which cannot run {}: {}", spec.name,
                     target.spec.name, costs.problem.nodes[node].name,
                     target.refusal(*costs.members[node][0]).value_or("it needs the host"));
    }
  }
}

}  // namespace

UserPlan plan_as_written(const Config& config, const CostModel& costs,
                         const std::vector<Target>& targets,
                         const std::vector<std::string>& node_names) {
  const Problem& problem = costs.problem;
  const std::vector<int> indices = assign_nodes(config, costs, node_names);
  std::vector<std::vector<int>> nodes(config.partitions.size());
  for (int node = 0; node < problem.node_count(); ++node) nodes[indices[node]].push_back(node);

  UserPlan user;
  const Sorter sorter(config, problem, indices);
  for (const int index : sorter.order) {
    const PartitionSpec& spec = config.partitions[index];
    user.plan.push_back({nodes[index], spec.devices, kSmall, spec.replicas});
    user.specs.push_back(&spec);
  }
  Matcher(config, problem, user).run();
  for (size_t i = 0; i < user.plan.size(); ++i) {
    check_devices(config, costs, targets, user.plan[i], *user.specs[i]);
  }
  use_fast_weights(problem, user.plan);
  return user;
}

}  // namespace kiln::partition
