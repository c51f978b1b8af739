// Uses what a plan leaves over: idle devices, and free memory.

#include <algorithm>
#include <map>
#include <set>

#include "compiler/partition/strategies.h"

namespace kiln::partition {
namespace {

/// What the plan's first copy puts on `original`, if it were on `device`.
Load load_in_place_of(LoadEstimator& scales, const Plan& plan, int original, int device) {
  Load total;
  for (const Part& part : plan) {
    if (std::ranges::count(part.devices, original) > 0) total = total + scales.load(part, device);
  }
  return total;
}

}  // namespace

void replicate_on_idle_devices(const Problem& problem, int most_devices, Plan& plan) {
  LoadEstimator scales(problem);
  const Plan first = plan;
  const std::vector<Load> loads = scales.loads(first);
  std::set<int> taken;
  for (const Part& part : first) taken.insert(part.devices.begin(), part.devices.end());
  std::vector<int> originals(taken.begin(), taken.end());
  std::ranges::stable_sort(originals, std::greater(), [&](int each) { return loads[each].memory; });

  while (!originals.empty() && std::ssize(taken) + std::ssize(originals) <= most_devices) {
    std::map<int, int> twin_of;
    for (const int original : originals) {
      int best = kNone;
      for (int index = 0; index < problem.device_count(); ++index) {
        const Problem::Device& device = problem.devices[index];
        if (!taken.contains(index) && device.family == problem.devices[original].family &&
            (best == kNone || device.memory < problem.devices[best].memory) &&
            load_in_place_of(scales, first, original, index).fits(device)) {
          best = index;
        }
      }
      if (best == kNone) return;
      taken.insert(twin_of[original] = best);
    }
    for (size_t index = 0; index < plan.size(); ++index) {
      for (const int device : first[index].devices) plan[index].devices.push_back(twin_of[device]);
    }
  }
}

void use_fast_weights(const Problem& problem, Plan& plan) {
  LoadEstimator scales(problem);
  const auto change = [&](Part part, int device) {
    const Load before = scales.load(part, device);
    part.form = kFast;
    const Load after = scales.load(part, device);
    return Load{after.memory - before.memory, 0, after.seconds - before.seconds};
  };
  std::vector<std::pair<double, Part*>> candidates;
  for (Part& part : plan) candidates.emplace_back(change(part, part.devices[0]).seconds, &part);
  std::ranges::stable_sort(candidates, {}, &std::pair<double, Part*>::first);

  std::vector<Load> loads = scales.loads(plan);
  for (const auto& candidate : candidates) {
    Part& part = *candidate.second;
    const auto has_room = [&](int device) {
      return (loads[device] + change(part, device)).fits(problem.devices[device]);
    };
    if (!std::ranges::all_of(part.devices, has_room)) continue;
    for (const int device : part.devices) loads[device] = loads[device] + change(part, device);
    part.form = kFast;
  }
}

}  // namespace kiln::partition
