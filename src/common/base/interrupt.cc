#include "common/base/interrupt.h"

#include <algorithm>
#include <exception>
#include <memory>
#include <utility>

namespace kiln {
namespace {

thread_local const std::function<void()>* current_check = nullptr;

/// Ends a worker's task. The thread that waits throws its own exception instead.
struct Abandoned : std::exception {};

}  // namespace

InterruptScope::InterruptScope(std::function<void()> check)
    : check_(std::move(check)), outer_(std::exchange(current_check, check_ ? &check_ : nullptr)) {}

InterruptScope::~InterruptScope() { current_check = outer_; }

void poll_interrupt() {
  if (const std::function<void()>* check = current_check) (*check)();
}

bool wait_for(std::condition_variable& condition, std::unique_lock<std::mutex>& lock,
              std::chrono::nanoseconds wait, FunctionRef<bool()> is_met) {
  // Short enough for the condition to add it to the time of day.
  constexpr std::chrono::nanoseconds kLongest = std::chrono::years(1);
  const std::chrono::nanoseconds turn = current_check ? kPollInterval : kLongest;
  for (; !condition.wait_for(lock, std::min(wait, turn), is_met); wait -= turn) {
    if (wait <= turn) return false;
    // The check may take locks of its own, such as Python's.
    lock.unlock();
    const auto relock = [](std::unique_lock<std::mutex>* held) { held->lock(); };
    const std::unique_ptr<std::unique_lock<std::mutex>, decltype(relock)> guard(&lock);
    poll_interrupt();
  }
  return true;
}

InterruptScope InterruptRelay::listen() const {
  return InterruptScope([this] {
    if (is_interrupted_.load(std::memory_order_relaxed)) throw Abandoned();
  });
}

void InterruptRelay::await(std::condition_variable& condition, std::unique_lock<std::mutex>& lock,
                           FunctionRef<bool()> is_done) {
  try {
    wait_for(condition, lock, std::chrono::nanoseconds::max(), is_done);
  } catch (...) {
    interrupt();
    condition.wait(lock, is_done);
    throw;
  }
}

}  // namespace kiln
