#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>

namespace kiln {

/// As the condition's own `wait_for`, which overflows on a wait that is meant to be endless.
template <class Predicate>
bool wait_for(std::condition_variable& condition, std::unique_lock<std::mutex>& lock,
              std::chrono::nanoseconds wait, const Predicate& is_met) {
  if (wait < std::chrono::years(100)) return condition.wait_for(lock, wait, is_met);
  condition.wait(lock, is_met);
  return true;
}

}  // namespace kiln
