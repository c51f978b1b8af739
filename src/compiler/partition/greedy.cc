// The greedy strategies: take the nodes as they become ready, and stay on one device as long as
// possible.

#include "compiler/partition/greedy.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "compiler/partition/quantity.h"
#include "compiler/partition/strategies.h"

namespace kiln::partition {
namespace {

/// Nodes that can run, each waiting under a label.
class Queues {
 public:
  explicit Queues(size_t labels) : queues_(labels) {}

  void push(int label, int node) { queues_[label].insert(node); }
  bool has(int label) const { return label != kNone && !queues_[label].empty(); }
  int pop(int label) { return queues_[label].extract(queues_[label].begin()).value(); }

  /// The label of the earliest node, or `kNone`.
  int earliest() const {
    int best = kNone;
    for (int label = 0; label < std::ssize(queues_); ++label) {
      if (has(label) && (best == kNone || *queues_[label].begin() < *queues_[best].begin())) {
        best = label;
      }
    }
    return best;
  }

 private:
  std::vector<std::set<int>> queues_;
};

class GreedyPlacer {
 public:
  explicit GreedyPlacer(const Problem& problem)
      : problem_(problem),
        scales_(problem),
        meter_(problem),
        queues_(problem.devices.size()),
        pins_(problem.nodes.size(), kNone),
        refusals_(problem.nodes.size()),
        closed_(problem.devices.size()),
        reserved_(problem.devices.size()),
        is_full_(problem.devices.size()) {}

  /// Keeps room for the node on the device that has least to spare. Returns false if none has any.
  bool pin(int node) {
    int64_t least_spare = kUnlimited;
    for (int device = 0; device < problem_.device_count(); ++device) {
      const Load load = scales_.load_alone(node, device);
      const int64_t spare = problem_.devices[device].memory - reserved_[device] - load.memory;
      if (load.fits(problem_.devices[device]) && spare >= 0 && spare < least_spare) {
        least_spare = spare;
        pins_[node] = device;
      }
    }
    if (pins_[node] != kNone) reserved_[pins_[node]] += reservation(node);
    return pins_[node] != kNone;
  }

  std::optional<Plan> run() {
    Readiness readiness(problem_);
    for (const int node : readiness.roots()) offer(node);
    while (stuck_ == kNone) {
      if (!queues_.has(device_)) open_part(queues_.earliest());
      if (device_ == kNone) return std::move(plan_);
      const int node = queues_.pop(device_);
      if (take(node)) {
        for (const int next : readiness.finish(node)) offer(next);
      } else {
        turn_away(node);
      }
    }
    return std::nullopt;
  }

  /// After `run` has failed: the node for which there was no room, and what the devices held.
  int stuck() const { return stuck_; }
  const std::vector<Load>& loads() const { return closed_; }

 private:
  int64_t reservation(int node) {
    return pins_[node] == kNone ? 0 : scales_.load_alone(node, pins_[node]).memory;
  }

  bool could_take(int node, int device) {
    return (pins_[node] == kNone || pins_[node] == device) &&
           std::ranges::count(refusals_[node], device) == 0 &&
           scales_.load_alone(node, device).fits(problem_.devices[device]);
  }

  /// A device that has overflowed is a last resort, so that later nodes do not keep going back.
  void offer(int node) {
    for (const bool tries_full : {false, true}) {
      for (int device = 0; device < problem_.device_count(); ++device) {
        if (is_full_[device] == tries_full && could_take(node, device)) {
          return queues_.push(device, node);
        }
      }
    }
    stuck_ = node;
  }

  bool take(int node) {
    const Problem::Device& device = problem_.devices[device_];
    meter_.add(node);
    work_ += problem_.work(node, device_, kSmall);
    const Load grown = load_of(meter_.footprint(), work_, device, problem_.contexts);
    const int64_t still_reserved = reserved_[device_] - reservation(node);
    if (!(closed_[device_] + grown + Load{still_reserved}).fits(device)) return false;
    reserved_[device_] = still_reserved;
    if (pins_[node] == kNone) is_full_[device_] = false;
    open_load_ = grown;
    open_nodes_.push_back(node);
    return true;
  }

  void turn_away(int node) {
    const int device = device_;
    open_part(kNone);
    is_full_[device] = true;
    refusals_[node].push_back(device);
    std::vector<int> waiting = {node};
    while (queues_.has(device)) waiting.push_back(queues_.pop(device));
    for (const int each : waiting) offer(each);
  }

  void open_part(int device) {
    if (!open_nodes_.empty()) {
      closed_[device_] = closed_[device_] + open_load_;
      plan_.push_back({std::move(open_nodes_), {device_}});
    }
    open_nodes_.clear();
    meter_.clear();
    work_ = {};
    device_ = device;
  }

  const Problem& problem_;
  LoadEstimator scales_;
  FootprintMeter meter_;
  Queues queues_;
  // By node.
  std::vector<int> pins_;
  std::vector<std::vector<int>> refusals_;
  // By device.
  std::vector<Load> closed_;
  std::vector<int64_t> reserved_;
  std::vector<bool> is_full_;
  // The open part.
  int device_ = kNone;
  std::vector<int> open_nodes_;
  Work work_;
  Load open_load_;

  Plan plan_;
  int stuck_ = kNone;
};

std::optional<Plan> hastened(const Problem& problem, std::optional<Plan> plan) {
  if (plan) use_fast_weights(problem, *plan);
  return plan;
}

/// The node's load on the device that supports it and has most memory, less what `held` says.
std::pair<Load, int> roomiest(const Problem& problem, int node, const std::vector<Load>& held) {
  const auto room = [&](int device) {
    return problem.devices[device].memory - held[device].memory;
  };
  int best = kNone;
  for (int device = 0; device < problem.device_count(); ++device) {
    if (!problem.work(node, device, kSmall).is_supported) continue;
    if (best == kNone || room(device) > room(best)) best = device;
  }
  return {LoadEstimator(problem).load_alone(node, best), best};
}

}  // namespace

std::optional<Plan> plan_by_support(const Problem& problem) {
  std::optional<Plan> plan = hastened(problem, GreedyPlacer(problem).run());
  return plan ? plan : pack_heaviest_first(problem);
}

std::optional<Plan> pack_heaviest_first(const Problem& problem) {
  LoadEstimator scales(problem);
  std::vector<int64_t> weights;
  for (int node = 0; node < problem.node_count(); ++node) {
    weights.push_back(scales.footprint({&node, 1}).weights);
  }
  std::vector<int> heaviest(weights.size());
  std::iota(heaviest.begin(), heaviest.end(), 0);
  std::ranges::stable_sort(heaviest, std::greater(), [&](int node) { return weights[node]; });

  // Each pin may cost a part, so it tries few before it tries more.
  constexpr size_t kMostPins = 1024;
  for (size_t pins = 0; pins <= kMostPins; pins = 2 * pins + 1) {
    GreedyPlacer placer(problem);
    const std::span pinned(heaviest.data(), std::min(pins, heaviest.size()));
    if (!std::ranges::all_of(pinned, [&](int node) { return placer.pin(node); })) break;
    if (std::optional<Plan> plan = placer.run()) return hastened(problem, std::move(plan));
    if (pins >= heaviest.size()) break;
  }
  return std::nullopt;
}

Plan gather_by_label(const Problem& problem, const std::vector<int>& labels) {
  Queues queues(labels.empty() ? 0 : std::ranges::max(labels) + 1);
  Readiness readiness(problem);
  for (const int node : readiness.roots()) queues.push(labels[node], node);
  Plan plan;
  for (int label = queues.earliest(); label != kNone; label = queues.earliest()) {
    Part& part = plan.emplace_back(Part{.devices = {label}});
    while (queues.has(label)) {
      part.nodes.push_back(queues.pop(label));
      for (const int next : readiness.finish(part.nodes.back())) queues.push(labels[next], next);
    }
  }
  return plan;
}

std::string explain_no_fit(const Problem& problem) {
  LoadEstimator scales(problem);
  const auto fits_alone = [&](int node) {
    for (int device = 0; device < problem.device_count(); ++device) {
      if (scales.load_alone(node, device).fits(problem.devices[device])) return true;
    }
    return false;
  };
  int node = 0;
  while (node < problem.node_count() && fits_alone(node)) ++node;
  std::vector<Load> held(problem.devices.size());
  const bool is_crowded_out = node == problem.node_count();
  if (is_crowded_out) {
    GreedyPlacer placer(problem);
    if (placer.run()) return "the devices are too small for this flow; try 'flow: support'";
    node = placer.stuck();
    held = placer.loads();
  }

  const auto [need, index] = roomiest(problem, node, held);
  const Problem::Device& device = problem.devices[index];
  const std::string& name = problem.nodes[node].name;
  const int64_t room = device.memory - held[index].memory;
  if (need.memory <= room) {
    return fmt::format("{} needs {} inputs, but '{}' has {} left of its limit of {}", name,
                       need.inputs, device.name, device.input_limit - held[index].inputs,
                       device.input_limit);
  }
  if (!is_crowded_out) {
    return fmt::format("{} needs {}, but the most that any device has for it is {}, on '{}'", name,
                       bytes_text(need.memory), bytes_text(room), device.name);
  }
  return fmt::format(
      "{} needs {}, but after the nodes before it the most that any device has left is {}, of {} "
      "on '{}'",
      name, bytes_text(need.memory), bytes_text(room), bytes_text(device.memory), device.name);
}

}  // namespace kiln::partition
