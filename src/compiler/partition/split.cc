// The strategies that give each device one stretch of an order of the nodes. For a given order,
// dynamic programming finds the best cuts and the best order of the devices. Small graphs try many
// orders.

#include <algorithm>
#include <numeric>
#include <random>
#include <tuple>

#include "common/base/interrupt.h"
#include "compiler/partition/greedy.h"
#include "compiler/partition/strategies.h"

namespace kiln::partition {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();

// These bound the time of planning, at about a tenth of a second.
constexpr int kMostCuts = 192;
constexpr int64_t kMostStates = 128;
constexpr int64_t kSearchSteps = 2'000'000;
constexpr int64_t kMostOrders = 256;

enum class Goal : uint8_t { kFewestParts, kLeastBottleneck };

/// Less is better: first the goal's own measure, then the time of all parts together.
using Score = std::pair<double, double>;

/// Devices that are alike in all but name.
using Class = std::vector<int>;

std::vector<Class> find_classes(const Problem& problem) {
  const auto traits = [&](int index) {
    const Problem::Device& device = problem.devices[index];
    return std::tuple(device.kind, device.memory, device.input_limit, device.link_bandwidth);
  };
  std::vector<Class> classes;
  for (int device = 0; device < problem.device_count(); ++device) {
    const auto found = std::ranges::find(classes, traits(device),
                                         [&](const Class& each) { return traits(each[0]); });
    (found == classes.end() ? classes.emplace_back() : *found).push_back(device);
  }
  return classes;
}

/// The ways to take devices one after another. A state says which are taken, and 0 is the first.
struct Choice {
  int from;
  int to;
  int device;
  int device_class;
};

/// Sorted by `from`, which is less than `to`.
std::vector<Choice> list_choices(const std::vector<Class>& classes, int most_parts) {
  int64_t states = 1;
  for (const Class& each : classes) {
    states = std::min(states * (std::ssize(each) + 1), int64_t{1} << 30);
  }
  std::vector<Choice> choices;
  if (states > kMostStates && classes.size() > 1) {
    // Too many orders: the classes keep the file's, and any device may be passed over.
    for (int index = 0, state = 0; index < std::ssize(classes); ++index) {
      for (const int device : classes[index]) {
        if (state < most_parts) choices.push_back({state, state + 1, device, index});
        ++state;
      }
    }
    return choices;
  }
  // A state's digits count the devices taken from each class.
  for (int state = 0; state < states; ++state) {
    std::vector<Choice> next;
    int taken = 0;
    for (int index = 0, place = 1; index < std::ssize(classes); ++index) {
      const int size = static_cast<int>(classes[index].size());
      const int digit = state / place % (size + 1);
      if (digit < size) next.push_back({state, state + place, classes[index][digit], index});
      taken += digit;
      place *= size + 1;
    }
    if (taken < most_parts) choices.insert(choices.end(), next.begin(), next.end());
  }
  return choices;
}

class Splitter {
 public:
  Splitter(const Problem& problem, Goal goal, int most_parts)
      : problem_(problem),
        goal_(goal),
        meter_(problem),
        classes_(find_classes(problem)),
        choices_(list_choices(classes_, most_parts)) {}

  /// Keeps the best split of this order if it is no worse than the best so far.
  void try_order(const std::vector<int>& order) {
    choose_cuts(order);
    price_stretches(order);
    const int count = static_cast<int>(cuts_.size());
    const int states = std::ranges::max(choices_, {}, &Choice::to).to + 1;
    // The best way to reach each cut in each state.
    std::vector<std::vector<Step>> steps(states, std::vector<Step>(count));
    steps[0][0].score = {0, 0};
    for (const Choice& choice : choices_) extend(steps[choice.from], choice, steps[choice.to]);

    const auto ending = [](const std::vector<Step>& row) { return row.back().score; };
    const std::vector<Step>& last = *std::ranges::min_element(steps, {}, ending);
    if (ending(last).first == kNever || best_score_ < ending(last)) return;
    best_score_ = ending(last);
    best_.emplace();
    int end = count - 1;
    for (const Step* step = &last.back(); step->choice; step = &steps[step->choice->from][end]) {
      if (step->begin < end) {
        best_->push_back({{order.begin() + cuts_[step->begin], order.begin() + cuts_[end]},
                          {step->choice->device},
                          stretch(step->choice->device_class, step->begin, end).form});
      }
      end = step->begin;
    }
    std::ranges::reverse(*best_);
  }

  const std::optional<Plan>& best() const { return best_; }

  /// The steps that the last order took, roughly.
  int64_t effort() const {
    const auto cuts = std::ssize(cuts_);
    return cuts * (problem_.node_count() + cuts * std::ssize(choices_));
  }

 private:
  struct Stretch {
    double seconds = kNever;
    Form form = kSmall;
  };

  struct Step {
    Score score = {kNever, kNever};
    const Choice* choice = nullptr;
    int begin = 0;
  };

  Stretch& stretch(int device_class, size_t begin, size_t end) {
    return stretches_[(device_class * cuts_.size() + begin) * cuts_.size() + end];
  }

  /// Every position of a short order. In a long one, where least is alive in each of some windows,
  /// which are short where the nodes are slow or heavy.
  void choose_cuts(const std::vector<int>& order) {
    const int count = problem_.node_count();
    std::vector<int64_t> alive = {0};
    std::vector<double> seconds = {0};
    std::vector<double> weights = {0};
    meter_.clear();
    for (const int node : order) {
      meter_.add(node);
      alive.push_back(meter_.footprint().outputs);
      weights.push_back(meter_.footprint().weights);
      seconds.push_back(seconds.back() + problem_.work(node, 0, kFast).seconds);
    }
    const auto window = [&](int position) {
      if (count <= kMostCuts) return position;
      const double progress = seconds[position] / std::max(seconds.back(), 1e-30) +
                              weights[position] / std::max(weights.back(), 1.0) +
                              static_cast<double>(position) / count;
      return static_cast<int>(progress / 3 * kMostCuts);
    };
    cuts_ = {0};
    for (int position = 1; position < count; ++position) {
      if (cuts_.size() == 1 || window(position) != window(cuts_.back())) {
        cuts_.push_back(position);
      } else if (alive[position] < alive[cuts_.back()]) {
        cuts_.back() = position;
      }
    }
    cuts_.push_back(count);
  }

  void price_stretches(const std::vector<int>& order) {
    const size_t count = cuts_.size();
    // By class and form, then by the cut that ends the block.
    std::vector<std::vector<Work>> blocks(2 * classes_.size(), std::vector<Work>(count));
    for (size_t row = 0; row < blocks.size(); ++row) {
      for (size_t end = 1; end < count; ++end) {
        for (int position = cuts_[end - 1]; position < cuts_[end]; ++position) {
          blocks[row][end] += problem_.work(order[position], classes_[row / 2][0], Form(row % 2));
        }
      }
    }
    stretches_.assign(classes_.size() * count * count, {});
    for (size_t begin = 0; begin + 1 < count; ++begin) {
      meter_.clear();
      std::vector<Work> works(blocks.size());
      for (size_t end = begin + 1; end < count; ++end) {
        for (int position = cuts_[end - 1]; position < cuts_[end]; ++position) {
          meter_.add(order[position]);
        }
        for (size_t row = 0; row < blocks.size(); ++row) {
          const Problem::Device& device = problem_.devices[classes_[row / 2][0]];
          works[row] += blocks[row][end];
          const Load load = load_of(meter_.footprint(), works[row], device, problem_.contexts);
          Stretch& known = stretch(static_cast<int>(row / 2), begin, end);
          if (load.fits(device) && load.seconds < known.seconds) {
            known = {load.seconds, Form(row % 2)};
          }
        }
      }
    }
  }

  void extend(const std::vector<Step>& from, const Choice& choice, std::vector<Step>& to) {
    poll_interrupt();
    for (int begin = 0; begin < std::ssize(cuts_); ++begin) {
      const auto [measure, total] = from[begin].score;
      if (measure == kNever) continue;
      if (from[begin].score < to[begin].score) to[begin] = {from[begin].score, &choice, begin};
      for (int end = begin + 1; end < std::ssize(cuts_); ++end) {
        const double seconds = stretch(choice.device_class, begin, end).seconds;
        if (seconds == kNever) continue;
        const Score score = {goal_ == Goal::kFewestParts ? measure + 1 : std::max(measure, seconds),
                             total + seconds};
        if (score < to[end].score) to[end] = {score, &choice, begin};
      }
    }
  }

  const Problem& problem_;
  Goal goal_;
  FootprintMeter meter_;
  std::vector<Class> classes_;
  std::vector<Choice> choices_;
  /// Positions in the order, with both its ends.
  std::vector<int> cuts_;
  std::vector<Stretch> stretches_;
  Score best_score_ = {kNever, kNever};
  std::optional<Plan> best_;
};

/// An order in which the nodes can run, which takes those of lower rank first where it can.
std::vector<int> order_by(const Problem& problem, const std::vector<double>& ranks) {
  const auto is_later = [&](int a, int b) { return std::tie(ranks[a], a) > std::tie(ranks[b], b); };
  Readiness readiness(problem);
  std::vector<int> ready = readiness.roots();
  std::ranges::make_heap(ready, is_later);
  std::vector<int> order;
  while (!ready.empty()) {
    std::ranges::pop_heap(ready, is_later);
    order.push_back(ready.back());
    ready.pop_back();
    for (const int next : readiness.finish(order.back())) {
      ready.push_back(next);
      std::ranges::push_heap(ready, is_later);
    }
  }
  return order;
}

std::optional<Plan> search(const Problem& problem, Goal goal, int most_parts) {
  if (problem.nodes.empty()) return Plan();
  Splitter splitter(problem, goal, most_parts);
  std::vector<int> order(problem.nodes.size());
  std::iota(order.begin(), order.end(), 0);
  splitter.try_order(order);

  // The standard fixes this generator's numbers, unlike those of its distributions.
  std::minstd_rand random;
  const int64_t attempts = std::min(kSearchSteps / splitter.effort(), kMostOrders);
  for (int64_t attempt = 0; attempt < attempts; ++attempt) {
    std::vector<double> ranks(order.size());
    for (double& rank : ranks) rank = static_cast<double>(random()) / std::minstd_rand::max();
    // Every other order stays near the best plan, and lets only neighboring parts trade nodes.
    const Plan near = attempt % 2 == 1 ? splitter.best().value_or(Plan()) : Plan();
    for (size_t index = 0; index < near.size(); ++index) {
      for (const int node : near[index].nodes) ranks[node] += 0.7 * index;
    }
    splitter.try_order(order_by(problem, ranks));
  }

  if (!splitter.best()) return std::nullopt;
  Plan in_order = *splitter.best();
  for (Part& part : in_order) std::ranges::sort(part.nodes);
  return LoadEstimator(problem).fits(in_order) ? in_order : splitter.best();
}

}  // namespace

std::optional<Plan> plan_by_memory(const Problem& problem) {
  std::optional<Plan> plan = search(problem, Goal::kFewestParts, problem.device_count());
  return plan ? plan : pack_heaviest_first(problem);
}

std::optional<Plan> plan_balanced(const Problem& problem, int most_parts) {
  std::optional<Plan> plan = search(problem, Goal::kLeastBottleneck, most_parts);
  return plan ? plan : plan_by_memory(problem);
}

}  // namespace kiln::partition
