#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>

#include "common/base/function_ref.h"
#include "kiln/interrupt.h"

namespace kiln {

/// How often a thread that waits wakes to poll.
inline constexpr std::chrono::milliseconds kPollInterval(50);

/// Calls the check of this thread's `InterruptScope`, if it has one.
void poll_interrupt();

/// As the condition's own `wait_for`, but it polls, and `wait` may be as long as its type allows.
bool wait_for(std::condition_variable& condition, std::unique_lock<std::mutex>& lock,
              std::chrono::nanoseconds wait, FunctionRef<bool()> is_met);

/// Passes an interrupt on, from a thread that waits to the threads that work for it.
class InterruptRelay {
 public:
  /// For a worker to hold while it works.
  InterruptScope listen() const;

  /// Has the workers throw at their next poll.
  void interrupt() { is_interrupted_ = true; }

  /// Waits until `is_done`, even if it is interrupted: the workers may be using the caller's data.
  void await(std::condition_variable& condition, std::unique_lock<std::mutex>& lock,
             FunctionRef<bool()> is_done);

 private:
  std::atomic<bool> is_interrupted_ = false;
};

}  // namespace kiln
