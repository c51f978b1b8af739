#include "compiler/lower/memory_plan.h"

#include <map>

namespace kiln {
namespace {

using Home = Slot::Home;

/// Only guides the choice of a slot: its real size is settled at run time.
double typical_bytes(const Type& type) {
  constexpr double kTypicalSize = 64;
  auto bytes = static_cast<double>(element_size(type.dtype));
  for (const Dim& dim : type.shape) {
    bytes *= dim.is_constant() ? static_cast<double>(dim.offset()) : kTypicalSize;
  }
  return bytes;
}

/// The slots of one home that hold nothing alive.
class FreeSlots {
 public:
  /// The smallest that fits, or else the largest; of equals, the one that is warmest in the cache.
  std::optional<int> take(double bytes) {
    if (by_size_.empty()) return std::nullopt;
    const auto fit = by_size_.lower_bound(bytes);
    const auto best = std::prev(fit == by_size_.end() ? fit : by_size_.upper_bound(fit->first));
    return by_size_.extract(best).mapped();
  }

  void give(int slot, double bytes) { by_size_.emplace(bytes, slot); }

 private:
  std::multimap<double, int> by_size_;
};

}  // namespace

MemoryPlan plan_memory(const Schedule& schedule, const std::vector<bool>& is_late,
                       bool hands_over_results) {
  MemoryPlan plan{.slot_of = std::vector<int>(schedule.buffers.size())};
  std::vector<double> slot_bytes;
  const auto new_slot = [&](Slot slot) {
    plan.slots.push_back(slot);
    slot_bytes.push_back(0);
    return static_cast<int>(plan.slots.size()) - 1;
  };
  for (const int argument : schedule.arguments)
    plan.slot_of[argument] = new_slot({Home::kArgument});
  for (int i = 0; i < std::ssize(schedule.buffers); ++i) {
    if (schedule.buffers[i].constant) plan.slot_of[i] = new_slot({Home::kConstant, i});
  }

  const std::vector<int> last_use = schedule.last_uses();
  std::vector<std::vector<int>> freed_after(schedule.steps.size() + 1);
  std::map<Home, FreeSlots> free;
  for (size_t position = 0; position < schedule.steps.size(); ++position) {
    for (const int output : schedule.steps[position].outputs) {
      const Schedule::Buffer& buffer = schedule.buffers[output];
      if (buffer.owner != output) continue;
      int& slot = plan.slot_of[output];
      if (!buffer.type.is_tensor()) {
        slot = new_slot({Home::kContainer});
      } else if (hands_over_results && last_use[output] == std::ssize(schedule.steps)) {
        slot = new_slot({Home::kResult});
      } else {
        const Home home = is_late[output] ? Home::kPool : Home::kArena;
        const double bytes = typical_bytes(buffer.type);
        const std::optional<int> reused = free[home].take(bytes);
        slot = reused ? *reused : new_slot({home});
        slot_bytes[slot] = std::max(slot_bytes[slot], bytes);
        freed_after[last_use[output]].push_back(slot);
      }
    }
    for (const int slot : freed_after[position]) {
      free[plan.slots[slot].home].give(slot, slot_bytes[slot]);
    }
  }
  for (size_t i = 0; i < schedule.buffers.size(); ++i) {
    plan.slot_of[i] = plan.slot_of[schedule.buffers[i].owner];
  }
  return plan;
}

}  // namespace kiln
