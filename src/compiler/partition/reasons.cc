#include "compiler/partition/reasons.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <span>
#include <utility>

namespace kiln::partition {
namespace {

constexpr size_t kMostNamed = 8;

std::string joined(const std::vector<std::string>& items, std::string_view separator) {
  const size_t named = std::min(items.size(), kMostNamed);
  const std::string text = fmt::to_string(fmt::join(std::span(items).first(named), separator));
  return named == items.size()
             ? text
             : fmt::format("{}{}and {} more", text, separator, items.size() - named);
}

/// What keeps the part's nodes off the devices that come before its own.
std::vector<std::string> refusals(const Part& part, const CostModel& costs,
                                  const std::vector<Target>& targets) {
  const Problem& problem = costs.problem;
  std::vector<std::string> reasons;
  std::set<std::string> seen;
  std::set<int> kinds;
  for (int device = 0; device < part.devices[0]; ++device) {
    const std::string& name = problem.devices[device].name;
    const bool is_new_kind = kinds.insert(problem.devices[device].kind).second;
    bool is_full = false;
    for (const int node : part.nodes) {
      if (problem.work(node, device, kSmall).is_supported) {
        if (std::exchange(is_full, true)) continue;
        reasons.push_back(fmt::format("'{}' has no room for {}", name, problem.nodes[node].name));
        continue;
      }
      for (const Node* member : costs.members[node]) {
        const std::string origin = member->origin().text();
        const auto why = is_new_kind ? targets[device].refusal(*member) : std::nullopt;
        if (why && seen.insert(name + origin).second) {
          reasons.push_back(fmt::format("'{}' cannot run {}: {}", name, origin, *why));
        }
      }
    }
  }
  return reasons;
}

std::string by_support(const Plan& plan, int index, const CostModel& costs,
                       const std::vector<Target>& targets) {
  const std::vector<std::string> reasons = refusals(plan[index], costs, targets);
  if (!reasons.empty()) return joined(reasons, "; ");
  if (index == 0) return "its device is the first that can run these nodes";
  return fmt::format("its device takes over again at {}",
                     costs.problem.nodes[plan[index].nodes[0]].name);
}

std::string by_stretch(const Plan& plan, int index, Strategy strategy, const Problem& problem) {
  if (index == 0) return "the model begins here";
  const int first = plan[index].nodes[0];
  Plan longer(plan.begin(), plan.begin() + index);
  Part& before = longer.back();
  const int device = before.devices[0];
  const std::string& name = problem.devices[device].name;
  if (!problem.work(first, device, kSmall).is_supported) {
    return fmt::format("'{}' cannot run {}", name, problem.nodes[first].name);
  }
  before.nodes.push_back(first);
  before.form = kSmall;
  if (!LoadEstimator(problem).loads(longer)[device].fits(problem.devices[device])) {
    return fmt::format("'{}' has no room for {}", name, problem.nodes[first].name);
  }
  return fmt::format("a cut before {} {}", problem.nodes[first].name,
                     strategy == Strategy::kBalanced ? "best evens out the devices' times"
                                                     : "is the cheapest that memory allows");
}

std::string by_tables(const Part& part, const Problem& problem) {
  std::vector<std::string> lookups;
  for (const int node : part.nodes) {
    if (problem.nodes[node].table != kNone) lookups.push_back(problem.nodes[node].name);
  }
  if (lookups.empty()) return "the dense nodes, apart from the tables";
  return "lookups, placed by size and cost: " + joined(lookups, ", ");
}

}  // namespace

std::string reason_for(const Plan& plan, int part, Strategy strategy, const CostModel& costs,
                       const std::vector<Target>& targets) {
  if (strategy == Strategy::kSupport && (plan.size() > 1 || plan[0].devices[0] > 0)) {
    return by_support(plan, part, costs, targets);
  }
  if (plan.size() == 1) return "the whole model fits its device";
  if (strategy == Strategy::kTables) return by_tables(plan[part], costs.problem);
  return by_stretch(plan, part, strategy, costs.problem);
}

}  // namespace kiln::partition
